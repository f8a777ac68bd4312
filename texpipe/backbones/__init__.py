"""Pretrained networks in plain PyTorch. Listing them imports none."""

CONVNEXT = "timm/convnext_tiny.in12k_ft_in1k"
DINOV2 = "facebook/dinov2-small"
RESNET = "timm/resnet18.a1_in1k"
# The commits on the Hugging Face hub that these names mean, so that results never change with the hub.
REVISIONS = {
    CONVNEXT: "aa096f03029c7f0ec052013f64c819b34f8ad790",
    DINOV2: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    RESNET: "491b427b45c94c7fb0e78b5474cc919aff584bbf",
}
