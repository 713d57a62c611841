"""A peer for learner.py: a bare learner of the same sizes in PyTorch, compiled, and on a GPU replayed as a CUDA graph.

It has the same trunk, implicit quantiles, Double Q, a soft target, prioritized replay, Adam, and market steps on the
device. It does less than foxhunt: no spectral norm, regime gate, ensemble, auxiliary head, clipping, health records or
validation. Agents are a leading axis of every array.
"""

import statistics
import time

import torch
from torch.nn import functional

ROWS, INPUTS, WIDTH, LEVELS, QUANTILES, COSINES, BATCH, REPLAY = 200_000, 64, 256, 5, 8, 64, 256, 2**18
BLOCK = 512
LAYERS = {
    "a1": (INPUTS, WIDTH),
    "b1": (WIDTH, 2 * WIDTH),
    "skip": (INPUTS, WIDTH),
    "a2": (WIDTH, WIDTH),
    "b2": (WIDTH, 2 * WIDTH),
    "hidden": (WIDTH, WIDTH),
    "mean": (WIDTH // 2, LEVELS),
    "cosine": (COSINES, WIDTH // 2),
    "quantile": (WIDTH // 2, LEVELS),
}


def network(weights, x, tau):
    """Each level's mean, and its quantiles at `tau`."""

    def dense(name, x):
        return x @ weights[name] + weights[f"{name}_bias"]

    def block(number, x, skip):
        y = skip + functional.glu(dense(f"b{number}", functional.elu(dense(f"a{number}", x))))
        return functional.layer_norm(y, (WIDTH,)) * weights[f"gain{number}"] + weights[f"shift{number}"]

    first = block(1, x, dense("skip", x))
    for_mean, for_quantiles = functional.elu(dense("hidden", block(2, first, first))).chunk(2, -1)
    cosines = torch.cos(torch.pi * tau[..., None] * torch.arange(COSINES, device=x.device))
    folded = weights["quantile"][..., None] * functional.elu(dense("cosine", cosines)).mT[:, :, None]
    mean = dense("mean", for_mean).float()
    return mean, mean[..., None] + (for_quantiles @ folded.flatten(2)).unflatten(-1, (LEVELS, QUANTILES))


class Learner:
    def __init__(self, agents, device, bfloat16):
        self.agents, self.device, self.bfloat16 = agents, device, bfloat16
        with torch.device(device):
            self.x, self.move, self.grid = torch.randn(ROWS, INPUTS), torch.randn(ROWS), torch.linspace(-1, 1, LEVELS)
            weights = {name: torch.randn(agents, *shape) / shape[0] ** 0.5 for name, shape in LAYERS.items()}
            weights |= {f"{name}_bias": torch.zeros(agents, 1, shape[1]) for name, shape in LAYERS.items()}
            for number in (1, 2):
                weights[f"gain{number}"] = torch.ones(agents, 1, WIDTH)
                weights[f"shift{number}"] = torch.zeros(agents, 1, WIDTH)
            self.row, self.held = torch.randint(ROWS - 1, (agents, BATCH)), torch.zeros(agents, BATCH)
            self.replay, self.priority = torch.randint(ROWS - 1, (agents, REPLAY)), torch.ones(agents, REPLAY)
            self.slots = torch.arange(BATCH)
        del weights["quantile_bias"]
        self.target = {name: weight.clone() for name, weight in weights.items()}
        self.weights = {name: weight.requires_grad_() for name, weight in weights.items()}
        self.adam = torch.optim.AdamW(weights.values(), 1e-4, fused=True, capturable=device == "cuda")
        self.look, self.loss, self.store = (
            torch.compile(f, dynamic=False) for f in (self._look, self._loss, self._store)
        )

    def update(self):
        with torch.no_grad():
            place, x, targets, weight, action = self.look()
        loss, error = self.loss(x, targets, weight)
        self.adam.zero_grad()
        loss.backward()
        self.adam.step()
        with torch.no_grad():
            self.store(place, error, action)

    def _network(self, weights, x, tau):
        with torch.autocast(self.device, torch.bfloat16, self.bfloat16):
            return network(weights, x, tau)

    def _uniform(self, count):
        return torch.rand(self.agents, count, device=self.device)

    def _look(self):
        blocks = self.priority.unflatten(1, (-1, BLOCK))
        sums = blocks.sum(2).cumsum(1)
        mark = (torch.arange(BATCH, device=self.device) + self._uniform(BATCH)) / BATCH * sums[:, -1:]
        block = (sums[:, None] < mark[..., None]).sum(2).clamp(max=sums.shape[1] - 1)
        within = blocks.take_along_dim(block[..., None], 1).cumsum(2)
        left = mark - sums.gather(1, block) + within[..., -1]
        place = block * BLOCK + (within < left[..., None]).sum(2).clamp(max=BLOCK - 1)
        row, weight = self.replay.gather(1, place), (REPLAY * self.priority.gather(1, place) / sums[:, -1:]) ** -0.8

        tau = self._uniform(QUANTILES)
        now, then = self._network(self.weights, self.x[torch.cat([self.row, row + 1], 1)], tau)[0].chunk(2, 1)
        action = (now - 0.1 * (self.grid - self.held[..., None]).abs()).argmax(2)
        best = (then[:, :, None] - 0.1 * (self.grid - self.grid[:, None]).abs()).argmax(3)
        onward = self._network(self.target, self.x[row + 1], tau)[1].take_along_dim(best[..., None], 2)
        onward = onward - 0.1 * (self.grid[best] - self.grid).abs()[..., None]
        return place, self.x[row], (self.move[row, None] * self.grid)[..., None] + 0.99 * onward, weight, action

    def _loss(self, x, targets, weight):
        tau = self._uniform(QUANTILES)
        mean, quantiles = self._network(self.weights, x, tau)
        error = targets[..., None, :] - quantiles[..., None]
        huber = torch.where(error.abs() < 1, error**2 / 2, error.abs() - 0.5)
        pinball = ((tau[:, None, None, :, None] - (error < 0).float()).abs() * huber).mean((2, 3, 4))
        squared = ((mean - targets.mean(3)) ** 2).mean(2)
        return (weight * (squared + pinball)).mean(1).sum(), squared.detach().sqrt()

    def _store(self, place, error, action):
        self.priority.scatter_(1, place, (error + 0.1).sqrt())
        self.priority[:, self.slots] = 1.0
        self.replay[:, self.slots] = self.row
        self.slots.copy_((self.slots + BATCH) % REPLAY)
        exploring = self._uniform(BATCH) < 0.1
        self.held.copy_(self.grid[torch.where(exploring, (self._uniform(BATCH) * LEVELS).long() % LEVELS, action)])
        self.row.copy_((self.row + 1) % (ROWS - 1))
        torch._foreach_lerp_(list(self.target.values()), list(self.weights.values()), 0.2)


def rate(agents, updates, bfloat16):
    torch.backends.cuda.matmul.allow_tf32 = True
    on_gpu = torch.cuda.is_available()
    learner = Learner(agents, "cuda" if on_gpu else "cpu", bfloat16)
    update, times = learner.update, []
    if on_gpu:
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(3):
                update()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            update()
        update = graph.replay
    for _ in range(4):
        began = time.perf_counter()
        for _ in range(updates):
            update()
        assert learner.weights["mean"].isfinite().all()
        times.append(time.perf_counter() - began)
    return agents * updates / statistics.median(times[1:])
