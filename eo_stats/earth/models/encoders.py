"""The pretrained encoders that networks of images start from by default, as timm names them."""

RESNET_18 = "resnet18.a1_in1k"
RESNET_50 = "resnet50.a1_in1k"
