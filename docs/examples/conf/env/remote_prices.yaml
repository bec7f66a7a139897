# @package _global_
env:
  _target_: my_service.RemotePrices
  api_key: ${oc.env:SERVICE_API_KEY}
  url: http://localhost:8000/prices

steps: 1000
