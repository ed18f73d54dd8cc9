"""Algorithm 1 as a PyTorch tutorial would write it: the baseline that speed.py measures against.

It shares svlib's network, selector and schedule. The rest is the usual fp32 loop, with the
transforms that torchvision's own datasets apply to each sample.
"""

import torch
import torch.nn.functional as F
from joblib import cpu_count
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

import svlib


class Samples(Dataset):
    def __init__(self, images, labels, augmentation):
        self.images, self.labels = images, labels
        self.transform = transforms.Compose([*augmentation, transforms.ToTensor()])

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        image = Image.fromarray(self.images[index].squeeze())
        return self.transform(image), self.labels[index], index


class Textbook:
    def __init__(self, data, settings, seed, device):
        torch.manual_seed(seed)
        self.settings, self.device, self.rows = settings, device, []
        shape, count = data.x_train.shape[1:], len(data.y_train)
        self.net = svlib.build_model(settings.model, shape, data.num_classes).to(device)
        self.optimizer = torch.optim.Adam(self.net.parameters())
        self.selector = svlib.SmallVote(count, settings.window, data.noise_rate, settings.ramp)
        augmentation = [transforms.RandomCrop(shape[:2], padding=settings.shift)]
        if settings.flip and shape[2] == 3:
            augmentation.append(transforms.RandomHorizontalFlip())
        # Workers feed a GPU. On a CPU they would only compete with the network for its cores.
        gpu = {"num_workers": min(cpu_count(), 8), "persistent_workers": True, "pin_memory": True}
        options = {"batch_size": settings.batch_size} | (gpu if device.type == "cuda" else {})
        train = data.x_train, data.y_train
        self.shuffled = DataLoader(Samples(*train, augmentation), shuffle=True, **options)
        self.in_order = DataLoader(Samples(*train, []), **options)
        self.test = DataLoader(Samples(data.x_test, data.y_test, []), **options)

    def train_epoch(self):
        lr = self.settings.learning_rate(len(self.rows) + 1, self.settings.epochs)
        self.optimizer.param_groups[0]["lr"] = lr
        self.net.train()
        for images, labels, indices in self.shuffled:
            logits = self.net(images.to(self.device))
            losses = F.cross_entropy(logits, labels.to(self.device), reduction="none")
            self.optimizer.zero_grad()
            losses[self.selector.select(losses, indices)].mean().backward()
            self.optimizer.step()
        self.selector.end_epoch(F.cross_entropy(*self.evaluate(self.in_order), reduction="none"))
        logits, labels = self.evaluate(self.test)
        self.rows.append({"test_accuracy": (logits.argmax(1) == labels).float().mean().item()})

    @torch.no_grad()
    def evaluate(self, loader):
        self.net.eval()
        parts = [(self.net(x.to(self.device)), y.to(self.device)) for x, y, _ in loader]
        return [torch.cat(column) for column in zip(*parts, strict=True)]
