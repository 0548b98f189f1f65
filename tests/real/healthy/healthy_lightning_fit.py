"""Lightning fit with validation, a checkpoint, and DataLoaders of two workers."""

import tempfile

import lightning as L
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split


class Classifier(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(
            nn.Flatten(), nn.Linear(3 * 32 * 32, 2048), nn.ReLU(), nn.Linear(2048, 1024), nn.ReLU(), nn.Linear(1024, 10)
        )

    def training_step(self, batch, _):
        x, y = batch
        loss = nn.functional.cross_entropy(self.net(x), y)
        self.log("train_loss", loss)
        return loss

    def validation_step(self, batch, _):
        x, y = batch
        self.log("val_loss", nn.functional.cross_entropy(self.net(x), y))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-3)


def main():
    L.seed_everything(0)
    data = TensorDataset(torch.randn(4096, 3, 32, 32), torch.randint(10, (4096,)))
    train, val = random_split(data, [3584, 512])
    with tempfile.TemporaryDirectory() as out:
        trainer = L.Trainer(max_epochs=2, default_root_dir=out, enable_progress_bar=False, log_every_n_steps=5)
        trainer.fit(
            Classifier(), DataLoader(train, 256, shuffle=True, num_workers=2), DataLoader(val, 256, num_workers=2)
        )
    print("RESULT", round(trainer.callback_metrics["val_loss"].item(), 4))


if __name__ == "__main__":
    main()
