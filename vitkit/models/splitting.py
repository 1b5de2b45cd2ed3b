"""Fitting a tree to a length limit. Cuts fall between turns, so no image or answer is ever cut short."""

from dataclasses import replace
from typing import NamedTuple

from vitkit.models.tokens import Node, TokenTree, TreeTokenizer
from vitkit.tree import ROOT, Tree, path_to

ROW_LENGTH = 4096
"""A dense mask costs the square of a row's length, so wide trees are split here even if the model allows more."""


class Fitted(NamedTuple):
    pieces: list[TokenTree]
    shortened: list[int]
    """Turns that see less history than the tree gives them."""
    lost: list[int]
    """Turns that do not fit even with the least context that they need."""


def fit(tokenizer: TreeTokenizer, tree: Tree, tokens: TokenTree, max_length: int) -> Fitted:
    """Pieces of at most `max_length` tokens that together train each turn once, repeating context without loss."""
    if len(tokens) <= min(max_length, ROW_LENGTH):
        return Fitted([tokens], [], [])
    tokens, shortened = _shorten_paths(tokenizer, tree, tokens, max_length)
    lengths = _path_lengths(tokens)
    trained = [index for index in tokens.order() if tokens.nodes[index].trained]
    lost = [tokens.nodes[index].turn for index in trained if lengths[index] > max_length]
    fitting = [index for index in trained if lengths[index] <= max_length]
    limit = min(max_length, max([ROW_LENGTH, *(lengths[index] for index in fitting)]))

    groups: list[dict[int, bool]] = []  # node to whether it is trained in this piece
    size = limit
    for index in fitting:
        path = path_to(tokens.nodes, index)
        more = sum(len(tokens.segments[node].ids) for node in path if not groups or node not in groups[-1])
        if size + more > limit:
            groups.append({})
            size, more = 0, lengths[index]
        groups[-1] = dict.fromkeys(path, False) | groups[-1] | {index: True}
        size += more
    return Fitted([_piece(tokens, group) for group in groups], sorted(shortened - set(lost)), sorted(lost))


def _path_lengths(tokens: TokenTree) -> dict[int, int]:
    lengths = {ROOT: len(tokens.root.ids)}
    for index, node in enumerate(tokens.nodes):
        lengths[index] = lengths[node.parent] + len(tokens.segments[index].ids)
    return lengths


def _shorten_paths(
    tokenizer: TreeTokenizer, tree: Tree, tokens: TokenTree, max_length: int
) -> tuple[TokenTree, set[int]]:
    """Hang each turn whose path is too long under only the turns that it needs.

    A turn's length changes with its place (on the root it gains the instruction), so this repeats until none moves.
    """
    shortened: set[int] = set()
    while True:
        before = len(shortened)
        sizes = {node.turn: len(segment.ids) for node, segment in zip(tokens.nodes, tokens.segments, strict=True)}
        nodes: list[Node] = []
        place, lengths = {ROOT: ROOT}, {ROOT: len(tokens.root.ids)}
        for index, node in enumerate(tokens.nodes):
            parent, size = place[node.parent], len(tokens.segments[index].ids)
            if node.trained and lengths[parent] + size > max_length:
                history = [nodes[ancestor].turn for ancestor in path_to(nodes, parent)]
                if (needed := _needed(tree, node.turn, history)) != history:
                    shortened.add(node.turn)
                    parent = ROOT
                    for turn in needed:
                        lengths[len(nodes)] = lengths[parent] + sizes[turn]
                        nodes.append(Node(turn, parent, trained=False))
                        parent = len(nodes) - 1
            place[index], lengths[len(nodes)] = len(nodes), lengths[parent] + size
            nodes.append(node._replace(parent=parent))
        if len(shortened) == before:
            return tokens, shortened
        tokens = tokenizer(tree, tokens.pictures, nodes)


def _needed(tree: Tree, index: int, history: list[int]) -> list[int]:
    """The turns with images, and the parent of a turn that leans on it, as every turn of a text-only chat may."""
    turn = tree.turns[index]
    leans = bool(turn.pinned or turn.images) or not tree.all_images()
    return [earlier for earlier in history if tree.turns[earlier].images or (leans and earlier == history[-1])]


def _piece(tokens: TokenTree, group: dict[int, bool]) -> TokenTree:
    chosen = sorted(group)
    place = {ROOT: ROOT} | {old: new for new, old in enumerate(chosen)}
    nodes = [Node(tokens.nodes[old].turn, place[tokens.nodes[old].parent], group[old]) for old in chosen]
    return replace(tokens, nodes=nodes, segments=[tokens.segments[old] for old in chosen])
