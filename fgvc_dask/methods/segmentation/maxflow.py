"""Binary labelling by a minimum cut, with the max-flow algorithm of Boykov and Kolmogorov (2004).

Two search trees grow from the terminals. Where they touch, flow is pushed along the path, and the
nodes that this cuts off look for new parents, so the trees are never rebuilt.
"""

from typing import NamedTuple

import numpy as np

from fgvc_dask.methods.kernels import exact_kernel

FREE, SOURCE, SINK = 0, 1, -1
ROOT, ORPHAN = -1, -2  # in place of the arc to a node's parent


class Network(NamedTuple):
    """A residual graph. The arcs that leave node `i` are `first[i]:first[i + 1]`."""

    first: np.ndarray
    head: np.ndarray
    reverse: np.ndarray
    capacity: np.ndarray
    terminal: np.ndarray  # capacity from the source if positive, to the sink if negative


class Forest(NamedTuple):
    """The two search trees, with one entry per node."""

    side: np.ndarray
    parent: np.ndarray  # the arc that leads to the parent
    depth: np.ndarray
    checked: np.ndarray  # the augmentation at which `depth` was last known to be right
    orphans: np.ndarray  # a stack
    active: np.ndarray  # a ring of the nodes whose neighbours may be free
    queued: np.ndarray


def min_cut(gain: np.ndarray, edges: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Choose the nodes that maximise their `gain` less the `weights` of the edges that they cut.

    Args:
        gain: (n,) what each node earns by being chosen; may be negative.
        edges: (m, 2) node indices, each undirected edge once.
        weights: (m,) non-negative.

    Returns:
        (n,) bool. Of equally good choices, the smallest.
    """
    n, arcs = len(gain), 2 * len(edges)
    network = Network(
        first=np.zeros(n + 2, np.int32),
        head=np.empty(arcs, np.int32),
        reverse=np.empty(arcs, np.int32),
        capacity=np.empty(arcs, np.float32),
        terminal=np.array(gain, np.float32),
    )
    _link(network, np.ascontiguousarray(edges, np.int32), np.ascontiguousarray(weights, np.float32))
    forest = Forest(
        side=np.sign(network.terminal).astype(np.int8),
        parent=np.full(n, ROOT, np.int32),
        depth=np.ones(n, np.int32),
        checked=np.zeros(n, np.int32),
        orphans=np.empty(n, np.int32),
        active=np.empty(1 << n.bit_length(), np.int32),
        queued=np.zeros(n, np.bool_),
    )
    _saturate(network, forest)
    return forest.side == SOURCE


@exact_kernel
def _link(network: Network, edges: np.ndarray, weights: np.ndarray) -> None:
    """Fill in both arcs of every edge, grouped by node with a counting sort."""
    first, head, reverse, capacity, _ = network
    for e in range(len(edges)):
        first[edges[e, 0] + 2] += 1
        first[edges[e, 1] + 2] += 1
    for i in range(2, len(first)):
        first[i] += first[i - 1]
    for e in range(len(edges)):
        u, v = edges[e, 0], edges[e, 1]
        out, back = first[u + 1], first[v + 1]
        first[u + 1], first[v + 1] = out + 1, back + 1
        head[out], head[back] = v, u
        reverse[out], reverse[back] = back, out
        capacity[out] = capacity[back] = weights[e]


@exact_kernel
def _saturate(network: Network, forest: Forest) -> None:
    """Grow the trees and push flow between them until they cannot touch."""
    first, head, reverse, capacity, _ = network
    side, parent, depth, checked, orphans, active, queued = forest
    ring = len(active) - 1
    front = back = clock = 0
    for node in range(len(side)):
        if side[node] != FREE:
            active[back], queued[node] = node, True
            back += 1
    while front < back:
        node = active[front & ring]
        bridge = -1
        if side[node] != FREE:
            for arc in range(first[node], first[node + 1]):
                other = head[arc]
                along_flow = arc if side[node] == SOURCE else reverse[arc]
                if side[other] == side[node] or capacity[along_flow] <= 0:
                    continue
                if side[other] != FREE:
                    bridge = along_flow
                    break
                side[other], parent[other] = side[node], reverse[arc]
                depth[other], checked[other] = depth[node] + 1, checked[node]
                if not queued[other]:
                    active[back & ring], queued[other] = other, True
                    back += 1
        if bridge < 0:
            queued[node] = False
            front += 1
            continue
        clock += 1
        pending = _augment(network, forest, bridge)
        while pending:
            pending -= 1
            orphan = orphans[pending]
            if not _adopt(network, forest, orphan, clock):
                pending, back = _release(network, forest, orphan, pending, back)


@exact_kernel
def _augment(network: Network, forest: Forest, bridge: int) -> int:
    """Push all the flow that fits through the arc `bridge`; return how many nodes it orphans."""
    _, head, reverse, capacity, terminal = network
    side, parent, _, _, orphans, _, _ = forest
    ends = (head[reverse[bridge]], head[bridge])
    flow = capacity[bridge]
    for node in ends:
        while parent[node] != ROOT:
            arc = parent[node]
            flow = min(flow, capacity[reverse[arc] if side[node] == SOURCE else arc])
            node = head[arc]
        flow = min(flow, abs(terminal[node]))
    capacity[bridge] -= flow
    capacity[reverse[bridge]] += flow
    count = 0
    for node in ends:
        while parent[node] != ROOT:
            arc = parent[node]
            along_flow = reverse[arc] if side[node] == SOURCE else arc
            capacity[along_flow] -= flow
            capacity[reverse[along_flow]] += flow
            if capacity[along_flow] <= 0:
                parent[node], orphans[count] = ORPHAN, node
                count += 1
            node = head[arc]
        terminal[node] -= flow if side[node] == SOURCE else -flow
        if terminal[node] == 0:
            parent[node], orphans[count] = ORPHAN, node
            count += 1
    return count


@exact_kernel
def _adopt(network: Network, forest: Forest, orphan: int, clock: int) -> bool:
    """Attach an orphan to the neighbour nearest to its terminal, if any still leads there."""
    first, head, reverse, capacity, _ = network
    side, parent, depth, checked, _, _, _ = forest
    best, nearest = ORPHAN, len(side) + 1
    for arc in range(first[orphan], first[orphan + 1]):
        along_flow = reverse[arc] if side[orphan] == SOURCE else arc
        if side[head[arc]] != side[orphan] or capacity[along_flow] <= 0:
            continue
        node, steps = head[arc], 0
        while checked[node] != clock and parent[node] >= 0:
            node, steps = head[parent[node]], steps + 1
        if parent[node] == ORPHAN:
            continue
        if parent[node] == ROOT:
            checked[node], depth[node] = clock, 1
        steps += depth[node]
        if steps < nearest:
            best, nearest = arc, steps
        node = head[arc]
        while checked[node] != clock:  # remember the way, to shorten later walks
            checked[node], depth[node] = clock, steps
            node, steps = head[parent[node]], steps - 1
    if best == ORPHAN:
        return False
    parent[orphan], checked[orphan], depth[orphan] = best, clock, nearest + 1
    return True


@exact_kernel
def _release(
    network: Network, forest: Forest, orphan: int, pending: int, back: int
) -> tuple[int, int]:
    """Free an orphan and orphan its children; return the new ends of the stack and the ring."""
    first, head, reverse, capacity, _ = network
    side, parent, _, _, orphans, active, queued = forest
    for arc in range(first[orphan], first[orphan + 1]):
        other = head[arc]
        if side[other] != side[orphan]:
            continue
        along_flow = reverse[arc] if side[orphan] == SOURCE else arc
        if capacity[along_flow] > 0 and not queued[other]:
            active[back & (len(active) - 1)], queued[other] = other, True
            back += 1
        if parent[other] == reverse[arc]:
            parent[other], orphans[pending] = ORPHAN, other
            pending += 1
    side[orphan] = FREE
    return pending, back
