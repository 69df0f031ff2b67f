# promtool test rules alerts.test.yml. A sample is a minute.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a server that is down
    interval: 1m
    input_series:
      - { series: 'up{job="logwake"}', values: 1 0x9 }
    promql_expr_test:
      - expr: &firing count by (alertname, pipeline) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - { labels: '{alertname="LogwakeDown"}', value: 1 }

  - name: a server that is no longer found
    interval: 1m
    input_series:
      - { series: 'up{job="other"}', values: 1x9 }
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - { labels: '{alertname="LogwakeDown"}', value: 1 }

  - name: a failure that lasts, and one at a start
    interval: 1m
    input_series:
      - { series: 'up{job="logwake"}', values: 1x180 }
      - { series: 'logwake_pipeline_state{pipeline="broken", state="failed"}', values: 1x60 }
      - { series: 'logwake_pipeline_state{pipeline="early", state="failed"}', values: 1 0x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="LogwakePipelineFailed", pipeline="broken"}', value: 1 }

  - name: lag, except when paused, stopped or scheduled
    interval: 1m
    input_series:
      - { series: 'up{job="logwake"}', values: 1x180 }
      - { series: 'logwake_lag_seconds{pipeline="late"}', values: 400x60 }
      - { series: 'logwake_pipeline_state{pipeline="late", state="running"}', values: 1x60 }
      - { series: 'logwake_lag_seconds{pipeline="timely"}', values: 20x60 }
      - { series: 'logwake_pipeline_state{pipeline="timely", state="running"}', values: 1x60 }
      - { series: 'logwake_lag_seconds{pipeline="paused"}', values: 400x60 }
      - { series: 'logwake_pipeline_state{pipeline="paused", state="paused"}', values: 1x60 }
      - { series: 'logwake_pipeline_state{pipeline="paused", state="running"}', values: 0x60 }
      - { series: 'logwake_lag_seconds{pipeline="stopped"}', values: 400x60 }
      - { series: 'logwake_pipeline_state{pipeline="stopped", state="stopped"}', values: 1x60 }
      - { series: 'logwake_pipeline_state{pipeline="stopped", state="running"}', values: 0x60 }
      - { series: 'logwake_lag_seconds{pipeline="nightly"}', values: 400x60 }
      - { series: 'logwake_pipeline_state{pipeline="nightly", state="running"}', values: 1x60 }
      - { series: 'logwake_scheduled{pipeline="late"}', values: 0x60 }
      - { series: 'logwake_scheduled{pipeline="nightly"}', values: 1x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="LogwakeLagging", pipeline="late"}', value: 1 }

  - name: retries that go on, and a few that end
    interval: 1m
    input_series:
      - { series: 'up{job="logwake"}', values: 1x180 }
      - { series: 'logwake_pipeline_state{pipeline="stuck", state="running"}', values: 1x60 }
      - { series: 'logwake_retries_total{pipeline="stuck"}', values: 0+1x60 }
      - { series: 'logwake_pipeline_state{pipeline="mended", state="running"}', values: 1x60 }
      - { series: 'logwake_retries_total{pipeline="mended"}', values: 0+1x5 5x55 }
    promql_expr_test:
      - expr: *firing
        eval_time: 17m
        exp_samples:
          - { labels: '{alertname="LogwakeRetrying", pipeline="stuck"}', value: 1 }

  - name: a slot that fills, once for two servers and also when paused
    interval: 1m
    input_series:
      - { series: 'up{job="logwake"}', values: 1x180 }
      - { series: 'logwake_retained_log_bytes{pipeline="paused", instance="a"}', values: 8e10x60 }
      - { series: 'logwake_retained_log_limit_bytes{pipeline="paused", instance="a"}', values: 1e11x60 }
      - { series: 'logwake_pipeline_state{pipeline="paused", instance="a", state="paused"}', values: 1x60 }
      - { series: 'logwake_retained_log_bytes{pipeline="paused", instance="b"}', values: 8e10x60 }
      - { series: 'logwake_retained_log_limit_bytes{pipeline="paused", instance="b"}', values: 1e11x60 }
      - { series: 'logwake_pipeline_state{pipeline="paused", instance="b", state="paused"}', values: 1x60 }
      - { series: 'logwake_retained_log_bytes{pipeline="roomy"}', values: 6e10x60 }
      - { series: 'logwake_retained_log_limit_bytes{pipeline="roomy"}', values: 1e11x60 }
      - { series: 'logwake_retained_log_bytes{pipeline="uncapped"}', values: 2e10x60 }
      - { series: 'logwake_retained_log_bytes{pipeline="small"}', values: 1e9x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="LogwakeRetainedLogNearLimit", pipeline="paused"}', value: 1 }
          - { labels: '{alertname="LogwakeRetainedLogUnbounded", pipeline="uncapped"}', value: 1 }

  - name: a standby with old figures beside a holder, and one with no holder
    interval: 1m
    input_series:
      - { series: 'up{job="logwake"}', values: 1x180 }
      - { series: 'logwake_standing_by{pipeline="held", instance="a"}', values: 0x60 }
      - { series: 'logwake_standing_by{pipeline="held", instance="b"}', values: 1x60 }
      - { series: 'logwake_stalled_tables{pipeline="held", instance="b"}', values: 1x60 }
      - { series: 'logwake_dead_letters{pipeline="held", instance="b"}', values: 1x60 }
      - { series: 'logwake_verification_equal{pipeline="held", instance="b"}', values: 0x60 }
      - { series: 'logwake_standing_by{pipeline="unheld", instance="b"}', values: 1x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="LogwakeOnlyStandbys", pipeline="unheld"}', value: 1 }

  - name: what is missing from a copy
    interval: 1m
    input_series:
      - { series: 'up{job="logwake"}', values: 1x180 }
      - { series: 'logwake_standing_by{pipeline="bad"}', values: 0x60 }
      - { series: 'logwake_stalled_tables{pipeline="bad"}', values: 1x60 }
      - { series: 'logwake_dead_letters{pipeline="bad"}', values: 3x60 }
      - { series: 'logwake_verification_equal{pipeline="bad"}', values: 0x60 }
      - { series: 'logwake_filed_dead_letters_total{pipeline="bad"}', values: 0x5 2x55 }
      - { series: 'logwake_filed_dead_letters_total{pipeline="good"}', values: 2x60 }
      - { series: 'logwake_stalled_tables{pipeline="good"}', values: 0x60 }
      - { series: 'logwake_dead_letters{pipeline="good"}', values: 0x60 }
      - { series: 'logwake_verification_equal{pipeline="good"}', values: 1x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="LogwakeTablesStalled", pipeline="bad"}', value: 1 }
          - { labels: '{alertname="LogwakeDeadLetters", pipeline="bad"}', value: 1 }
          - { labels: '{alertname="LogwakeMessagesSetAside", pipeline="bad"}', value: 1 }
          - { labels: '{alertname="LogwakeCopyDiffers", pipeline="bad"}', value: 1 }

  - name: new substitutions, but not a restart or a takeover
    interval: 1m
    input_series:
      - { series: 'up{job="logwake"}', values: 1x180 }
      - { series: 'logwake_substituted_values{pipeline="none"}', values: 0x180 }
      - { series: 'logwake_substituted_values{pipeline="first"}', values: _x100 2x80 }
      - { series: 'logwake_substituted_values{pipeline="grown"}', values: 5x100 6x80 }
      - { series: 'logwake_substituted_values{pipeline="restarted"}', values: 5x48 0x2 5x130 }
      - { series: 'logwake_substituted_values{pipeline="moved", instance="a"}', values: 5x100 stale }
      - { series: 'logwake_substituted_values{pipeline="moved", instance="b"}', values: 0x100 5x80 }
    promql_expr_test:
      - expr: *firing
        eval_time: 110m
        exp_samples:
          - { labels: '{alertname="LogwakeValuesSubstituted", pipeline="first"}', value: 1 }
          - { labels: '{alertname="LogwakeValuesSubstituted", pipeline="grown"}', value: 1 }
      - expr: *firing
        eval_time: 170m
        exp_samples: []

  - name: a configuration that stays wrong
    interval: 1m
    input_series:
      - { series: 'up{job="logwake"}', values: 1x180 }
      - { series: 'logwake_config_problems', values: 0 1x10 0x10 }
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: []
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="LogwakeConfigurationRefused"}', value: 1 }
      - expr: *firing
        eval_time: 15m
        exp_samples: []
