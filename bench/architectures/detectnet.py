import torchvision
from torch import Tensor, nn


class DetectNet(nn.Module):
    """ResNet-34 at stride 16, with heads for the coverage and boxes of three classes."""

    def __init__(self) -> None:
        super().__init__()
        trunk = torchvision.models.resnet34()
        trunk.layer1[0].conv1.stride = (2, 2)
        trunk.layer1[0].downsample = nn.Sequential(nn.Conv2d(64, 64, 1, 2, bias=False), nn.BatchNorm2d(64))
        trunk.layer4[0].conv1.stride = trunk.layer4[0].downsample[0].stride = (1, 1)
        stages = (trunk.layer1, trunk.layer2, trunk.layer3, trunk.layer4)
        self.trunk = nn.Sequential(trunk.conv1, trunk.bn1, trunk.relu, *stages)
        self.coverage = nn.Conv2d(512, 3, 1)
        self.boxes = nn.Conv2d(512, 12, 1)

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        features = self.trunk(pictures)
        return self.coverage(features).sigmoid(), self.boxes(features)
