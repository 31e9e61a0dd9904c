"""torch_peer.py's work on a GPU, each step replayed as one CUDA graph. Prints seconds per step.

torch_gpu_peer.py  eager|compile,step,float32|tf32|bfloat16,LAYOUT  eager|compile,mmd,ROWS,WIDTH
                   eager|compile,features,BACKBONE,BATCH ...
"""

import sys
from functools import partial

import torch
from timing import median_seconds
from torch_peer import Work, mmd_work, step_work
from transformers_peer import untrained

REPLAYS = 50


def seconds_per_step(work: Work) -> float:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            work()
    with torch.cuda.graph(graph, stream=stream):
        work()

    def replay() -> None:
        for _ in range(REPLAYS):
            graph.replay()
        torch.cuda.synchronize()

    return median_seconds(replay, budget=0.5) / REPLAYS


def measure(mode: str, name: str, first: str, second: str) -> float:
    torch.compiler.reset()
    torch.backends.cudnn.benchmark = True
    rounded = first in ("tf32", "bfloat16")
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = rounded
    with torch.device("cuda"):
        if name == "mmd":
            work = mmd_work(mode == "compile", first, second)
        elif name == "features":
            model, images = untrained(first), torch.randn(int(second), 3, 224, 224)
            model = model.requires_grad_(False).eval()
            work = partial(torch.compile(model) if mode == "compile" else model, images)
        else:
            work = step_work(mode == "compile", first, getattr(torch, second))
    return seconds_per_step(work)


if __name__ == "__main__":
    for job in sys.argv[1:]:
        print(measure(*job.split(",")), flush=True)
