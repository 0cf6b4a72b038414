apiVersion: v2
name: perfstatd
description: CPU performance counter metrics for Prometheus, for each node, pod and container
version: 0.1.0
appVersion: 0.1.0
