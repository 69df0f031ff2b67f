# Servers that stand by for each other should differ only in the labels `instance` and `pod`.
groups:
  - name: logwake
    rules:
      - alert: LogwakeDown
        expr: up{job="logwake"} == 0 or absent(up{job="logwake"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A logwake server can't be scraped
          remedy: Start it, since a slot keeps the source's log meanwhile. If `logwake health` passes, correct Prometheus's token.

      - alert: LogwakePipelineFailed
        expr: logwake_pipeline_state{state="failed"} == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }} has failed"
          remedy: Do what the console or the log gives as the remedy, and start the pipeline.

      # A pipeline that is paused or waits for its schedule fills the source's disk like any other.
      - alert: LogwakeRetainedLogNearLimit
        expr: max without (instance, pod) (logwake_retained_log_bytes / logwake_retained_log_limit_bytes) > 0.7
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }} will lose its slot, which keeps over 70% of the log that it may"
          remedy: Have it catch up, or raise max_slot_wal_keep_size or max_retained_log. Past the limit, every table must be copied again.

      - alert: LogwakeRetainedLogUnbounded
        expr: max without (instance, pod) (logwake_retained_log_bytes unless logwake_retained_log_limit_bytes) > 10e9
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} keeps over 10 GB of the source's log, with no limit"
          remedy: Have it catch up, or `logwake drop` it. Set max_slot_wal_keep_size before the source's disk fills.

      - alert: LogwakeLagging
        expr: |
          logwake_lag_seconds > 300
            and ignoring (state) logwake_pipeline_state{state="running"} == 1
            unless logwake_scheduled == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} is over five minutes behind"
          remedy: If its commits are slow or have ceased, look for locks and load at the target. Otherwise look for a large transaction at the source.

      - alert: LogwakeRetrying
        expr: |
          increase(logwake_retries_total[5m]) > 0
            and ignoring (state) logwake_pipeline_state{state="running"} == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} keeps starting again"
          remedy: Mend the fault that the console or the log names. The pipeline then goes on by itself.

      - alert: LogwakeOnlyStandbys
        expr: min without (instance, pod) (logwake_standing_by) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Every server stands by for {{ $labels.pipeline }}"
          remedy: A process that Prometheus doesn't see holds it. Scrape that one or end it. If it has died, wait for target.lease_seconds.

      - alert: LogwakeTablesStalled
        expr: max without (instance, pod) (logwake_stalled_tables unless logwake_standing_by == 1) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} has tables that get no changes"
          remedy: Mend the reason that `logwake status` gives for each, then `logwake resync --tables` those that are stale.

      - alert: LogwakeDeadLetters
        expr: max without (instance, pod) (logwake_dead_letters unless logwake_standing_by == 1) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} has set rows aside"
          remedy: Mend the reason in the letters, and run `logwake replay`.

      - alert: LogwakeMessagesSetAside
        expr: increase(logwake_filed_dead_letters_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} has put messages in its file of dead letters"
          remedy: Mend the reason in the letters, and send those messages again.

      # The count never falls, so only its growth is news. It is compared with a maximum, since a start reads 0 at first.
      - alert: LogwakeValuesSubstituted
        expr: |
          max without (instance, pod) (logwake_substituted_values > 0)
            unless max without (instance, pod) (logwake_substituted_values)
              <= max without (instance, pod) (max_over_time(logwake_substituted_values[1d] offset 1h))
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} stored NULL in the last hour for values that the target can't hold"
          remedy: The console counts them by table. Give the column another type in target.types, and `logwake resync --tables` its table.

      - alert: LogwakeCopyDiffers
        expr: logwake_verification_equal == 0 unless logwake_standing_by == 1
        labels: { severity: critical }
        annotations:
          summary: "The last verification of {{ $labels.pipeline }} found differences"
          remedy: Find what else writes to the target. Then repair and verify again, from the console or the API.

      - alert: LogwakeConfigurationRefused
        expr: logwake_config_problems > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Some of a server's configuration is not in force
          remedy: Correct what the console or the log names, before the server next starts.
