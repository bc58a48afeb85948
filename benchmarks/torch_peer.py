"""Times models in PyTorch's eager float32, with TF32 off, and prints {"NAME": milliseconds}.

The inputs are on the device already and the outputs stay there, as for `ferry bench`'s median.
"""

import argparse
import json

import torch

from benchmarks import export, models, timing


def median_ms(model: models.Model, device: torch.device) -> float:
    network = export.make_network(model.name).to(device)
    inputs = [torch.from_numpy(array).to(device) for array in model.timed_feeds().values()]

    def run() -> None:
        network(*inputs)
        if device.type == "cuda":
            torch.cuda.synchronize(device)

    return timing.median_ms_in_turns([run], turns=3, runs=10)[0]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.torch_peer", description=__doc__)
    models.add_model_option(parser, models.TIMED)
    parser.add_argument("--device", type=torch.device, default="cuda:0")
    args = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    with torch.no_grad():
        print(json.dumps({model.name: median_ms(model, args.device) for model in args.models}))


if __name__ == "__main__":
    main()
