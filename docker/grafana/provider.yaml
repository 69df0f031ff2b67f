apiVersion: 1
providers:
  - name: logwake
    type: file
    options:
      path: /etc/grafana/dashboards
