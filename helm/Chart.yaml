apiVersion: v2
name: topicdrift
description: Watches Kafka topics and tells people when their data changes
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [kafka, data-quality, monitoring]
