model:
  encoder:
    class_path: my_encoder.ConvEncoder
  client: my_client.DecayClient
