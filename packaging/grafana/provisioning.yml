# Copy this to /etc/grafana/provisioning/dashboards/perfstatd.yml, and change the path if the prefix is not /usr.
apiVersion: 1
providers:
  - name: perfstatd
    folder: perfstatd
    type: file
    options:
      path: /usr/share/perfstatd/grafana
