base: default-0.1
model:
  encoder:
    class_path: parts.OneHop
  losses+:
    - class_path: parts.Centring
  server+:
    - class_path: parts.ShareCentre
