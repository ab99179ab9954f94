apiVersion: 1
providers:
  - name: evalmill
    folder: evalmill
    type: file
    options:
      path: /etc/grafana/dashboards
