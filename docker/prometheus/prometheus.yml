global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: logwake
    authorization:
      credentials_file: /run/secrets/logwake_token
    static_configs:
      - targets: ["logwake:8470"]
