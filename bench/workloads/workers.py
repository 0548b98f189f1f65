"""Feeds batches through two DataLoader workers: forks and shared-memory segments."""

import torch
from sections import repeat


class Images(torch.utils.data.Dataset):
    def __len__(self) -> int:
        return 4800

    def __getitem__(self, index: int) -> torch.Tensor:
        return torch.full((3, 128, 128), float(index))


if __name__ == "__main__":
    torch.set_num_threads(1)
    loader = torch.utils.data.DataLoader(Images(), batch_size=16, num_workers=2, multiprocessing_context="fork")

    def epoch() -> None:
        for batch in loader:
            batch.sum()

    repeat(epoch, 1)
