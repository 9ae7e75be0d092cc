# Prometheus rules for `amqp-pcap live --metrics`. Add this file to rule_files.
groups:
  - name: amqp-pcap
    rules:
      - alert: AmqpMessagesLost
        expr: amqp_pcap_open_findings{kind=~"messages-lost|unroutable"} > 0
        labels: {severity: critical}
        annotations:
          summary: "Messages are being lost ({{ $labels.kind }}). The tool's log names the queue and the publisher."
      - alert: AmqpFindingLasts
        expr: amqp_pcap_open_findings{kind!~"messages-lost|unroutable|polling|.*-churn"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A finding of the kind {{ $labels.kind }} has been open for 5 minutes."
      - alert: AmqpLongWait
        expr: histogram_quantile(0.9, sum by (vhost, queue, le) (rate(amqp_pcap_wait_seconds_bucket[5m]))) > 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A tenth of the messages in {{ $labels.queue }} wait for more than 30 s."
      - alert: AmqpDeliveriesRefused
        expr: |
          sum by (vhost, queue) (rate(amqp_pcap_delivery_outcomes_total{outcome=~"requeued|rejected"}[5m]))
            / sum by (vhost, queue) (rate(amqp_pcap_delivered_total[5m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The consumers of {{ $labels.queue }} refuse more than a tenth of its messages."
      - alert: AmqpTraceIncomplete
        expr: rate(amqp_pcap_dropped_packets_total[5m]) + rate(amqp_pcap_untraced_reads_total[5m]) > 0
        labels: {severity: info}
        annotations:
          summary: "The tool cannot keep up, so its counts are too low. Narrow its capture filter."
