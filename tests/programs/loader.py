"""Two epochs of batches from two DataLoader workers, with the start method in the argument."""

import sys
import time

import torch


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 48

    def __getitem__(self, index):
        return torch.full((3, 128, 128), float(index))


if __name__ == "__main__":
    torch.set_num_threads(1)
    loader = torch.utils.data.DataLoader(Images(), 4, num_workers=2, multiprocessing_context=sys.argv[1])
    for _ in range(2):
        for batch in loader:  # culprit
            batch.sum()
            time.sleep(0.025)
