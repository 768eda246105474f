"""Diarization of a whole recording: its words are split into phrases, whose embeddings are clustered."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import combinations, pairwise
from operator import add

import numpy as np

from crosstalk.turns.transcript import Word
from crosstalk.voice.frontend.speakers import Voiceprint
from crosstalk.voice.speech import LISTEN_RATE_HZ

PHRASE_PAUSE_S, MAX_PHRASE_S, PHRASE_MARGIN_S = 0.25, 3.0, 0.1
MAX_CLUSTERS = 16
CLUSTER_SIMILARITY = 0.8
# More speech measures a similarity more exactly, so the merge threshold rises with the smaller cluster's duration.
MERGE_DURATIONS_S, MERGE_SIMILARITIES = (5.0, 25.0), (0.5, 1.15)
MIN_SPEAKER_SHARE, MIN_SPEAKER_RANGE_S = 0.1, (3.0, 20.0)  # the share is of the longest speaker's speech
CHANGE_COST = 0.2  # of a speaker change without a pause, in units of precision times similarity
REFINEMENT_COUNT = 2


def diarize_words(words: Sequence[Word], pcm: bytes, compute_voiceprint: Callable[[bytes], Voiceprint]) -> list[int]:
    """Return the speaker index of each of `words`, counted in order of appearance. `pcm` is PCM16 at 16 kHz."""
    if not (phrases := _split_phrases(words)):
        return []
    voiceprints = [compute_voiceprint(_get_audio(pcm, phrase)) for phrase in phrases]
    pauses_s = [0.0, *(second[0].start - first[-1].end for first, second in pairwise(phrases))]
    speakers = _create_clusters(voiceprints)
    for _ in range(REFINEMENT_COUNT):
        indexes = _find_best_path(voiceprints, pauses_s, speakers)
        groups = [[v for v, index in zip(voiceprints, indexes, strict=True) if index == key] for key in set(indexes)]
        speakers = _merge_clusters([reduce(add, group) for group in groups])
    indexes = _find_best_path(voiceprints, pauses_s, speakers)
    order = list(dict.fromkeys(indexes))
    return [order.index(index) for index, phrase in zip(indexes, phrases, strict=True) for _ in phrase]


def _split_phrases(words: Sequence[Word]) -> list[list[Word]]:
    phrases: list[list[Word]] = []
    for word in words:
        last = phrases[-1] if phrases else None
        if last and word.start - last[-1].end < PHRASE_PAUSE_S and word.start - last[0].start < MAX_PHRASE_S:
            last.append(word)
        else:
            phrases.append([word])
    return phrases


def _get_audio(pcm: bytes, phrase: Sequence[Word]) -> bytes:
    start, end = (2 * round(s * LISTEN_RATE_HZ) for s in (phrase[0].start, phrase[-1].end))
    margin = 2 * round(PHRASE_MARGIN_S * LISTEN_RATE_HZ)
    return pcm[max(start - margin, 0) : end + margin].ljust(margin, b"\0")


def _create_clusters(voiceprints: Sequence[Voiceprint]) -> list[Voiceprint]:
    """Return more clusters than there are speakers, in linear time. The longest phrases seed them."""
    clusters: list[Voiceprint] = []
    for voiceprint in sorted(voiceprints, key=lambda voiceprint: -voiceprint.duration_s):
        similarities = [voiceprint.compute_similarity(cluster) for cluster in clusters]
        if max(similarities, default=0) < CLUSTER_SIMILARITY and len(clusters) < MAX_CLUSTERS:
            clusters.append(voiceprint)
        else:
            clusters[int(np.argmax(similarities))] += voiceprint
    return clusters


def _merge_clusters(clusters: list[Voiceprint]) -> list[Voiceprint]:
    """Return `clusters` with the similar ones merged, and without those that are too small to be a speaker."""
    while len(clusters) > 1:
        if not (pairs := list(filter(_is_one_speaker, combinations(clusters, 2)))):
            break
        first, second = max(pairs, key=lambda pair: pair[0].compute_similarity(pair[1]))
        clusters = [*(cluster for cluster in clusters if cluster not in (first, second)), first + second]
    longest_s = max(cluster.duration_s for cluster in clusters)
    min_duration_s = min(float(np.clip(MIN_SPEAKER_SHARE * longest_s, *MIN_SPEAKER_RANGE_S)), longest_s)
    return [cluster for cluster in clusters if cluster.duration_s >= min_duration_s]


def _is_one_speaker(pair: tuple[Voiceprint, Voiceprint]) -> bool:
    first, second = pair
    threshold = np.interp(min(first.duration_s, second.duration_s), MERGE_DURATIONS_S, MERGE_SIMILARITIES)
    return first.compute_similarity(second) >= float(threshold)


def _find_best_path(voiceprints: list[Voiceprint], pauses_s: list[float], speakers: list[Voiceprint]) -> list[int]:
    """Return the index in `speakers` for each of `voiceprints`, by the Viterbi algorithm.

    A change costs more after a shorter pause, so a phrase too short to identify follows its neighbours.
    """
    totals, predecessors = np.zeros(len(speakers)), []
    for voiceprint, pause_s in zip(voiceprints, pauses_s, strict=True):
        changed_total = totals.max() - CHANGE_COST / (1 + 2 * max(pause_s, 0))
        predecessors.append(np.where(totals >= changed_total, np.arange(len(speakers)), totals.argmax()))
        similarities = np.array([voiceprint.compute_similarity(speaker) for speaker in speakers])
        totals = np.maximum(totals, changed_total) + voiceprint.precision * similarities
    path = [int(totals.argmax())]
    for previous in reversed(predecessors[1:]):
        path.append(int(previous[path[-1]]))
    return path[::-1]
