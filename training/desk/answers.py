"""Training of the answer ranker and of the answerability check on the businesses' questions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crosstalk.desk.knowledge.answer_features import (
    EnglishFeatures,
    compute_english_features,
    compute_multilingual_features,
    get_statement_text,
)
from crosstalk.desk.knowledge.answer_ranking import (
    compute_english_logits,
    compute_verification_features,
    project_vectors,
)
from crosstalk.desk.knowledge.candidates import get_model_language
from crosstalk.desk.knowledge.document_index import DocumentIndex, iter_statements, quantize_vectors, split_entries
from crosstalk.desk.knowledge.index import Hit, SearchIndex
from crosstalk.desk.knowledge.query import Query, build_query, generalize_purchase
from crosstalk.nlu.classifier import IntentClassifier
from crosstalk.nlu.network import compute_softmax
from crosstalk.nlu.retrieval_models import VERIFIER_OUTPUT_SIZE, Embedder, Reranker
from training.desk.businesses import Business, Question
from training.desk.optimizer import Adam

_FOLD_COUNT = 5
_COMPONENT_COUNT, _HIDDEN_SIZE = 256, 48
_EPOCHS, _BATCH_SIZE, _NETWORK_LEARNING_RATE, _WEIGHT_DECAY = 16, 128, 0.03, 0.1
_BILINEAR_LEARNING_RATE, _BILINEAR_WEIGHT_DECAY, _QUESTION_DROPOUT = 60.0, 1e-4, 0.3
_STEPS, _LEARNING_RATE = 200, 0.05
# L2 penalties on standardized features, against a loss that is summed over the questions.
_PENALTY, _HIDDEN_STATE_PENALTY = 3.0, 1000.0

type Weights = dict[str, np.ndarray]


@dataclass(frozen=True, slots=True)
class Search:
    """A question about the business `business_name`, with its retrieved `hits`."""

    business_name: str
    question: Question
    query: Query
    hits: Sequence[Hit]

    def label_hits(self, hits: Sequence[Hit]) -> list[bool]:
        """Return whether each of `hits` answers the question."""
        return [self.question.is_answered_by(get_statement_text(hit.entry, hit.statement_index)) for hit in hits]


async def build_index(business: Business, embedder: Embedder) -> SearchIndex:
    """Return the index of the document of `business`."""
    entries = split_entries(business.document)
    vectors = quantize_vectors(await embedder.embed(list(iter_statements(entries)), urgent=True))
    return SearchIndex({business.name: DocumentIndex(entries, embedder.name, vectors)})


async def run_searches(business: Business, embedder: Embedder) -> list[Search]:
    """Search the document of `business` for each of its questions."""
    index, classifier, searches = await build_index(business, embedder), IntentClassifier(embedder), []
    for question in business.questions:
        text = (await classifier.classify_message(question.text)).content or question.text
        query = build_query(text, question.history, index.entity_matcher, index.spelling_corrector)
        query = generalize_purchase(query, index.product_terms)
        [vector] = await embedder.embed([query.text], urgent=True)
        hits = index.select_shortlist(query, index.search(query, vector))
        searches.append(Search(business.name, question, query, hits))
    return searches


async def train_answers(searches: Sequence[Search], reranker: Reranker) -> Weights:
    """Return the weights of `AnswerRanker`."""
    english_searches, examples, groups = [], [], []
    for search in searches:
        if get_model_language(search.query, search.hits[0]) == "en":
            features = await compute_english_features(search.query, search.hits, reranker)
            english_searches.append(search)
            examples.append((features, search.label_hits(features.hits)))
        else:
            hits, values = await compute_multilingual_features(search.query, search.hits, reranker)
            groups.append((values, search.label_hits(hits)))
    weights = _fit_ranker(examples)
    weights["multilingual"], weights["multilingual_bias"] = _fit_softmax(groups, _PENALTY)
    weights["verify"], weights["verify_bias"] = await _fit_verifier(english_searches, examples, reranker)
    return weights


async def _fit_verifier(
    searches: Sequence[Search], examples: Sequence[tuple[EnglishFeatures, Sequence[bool]]], reranker: Reranker
) -> tuple[np.ndarray, np.ndarray]:
    """A ranker is overconfident about its training data, so each business is ranked by one that has not seen it."""
    names = sorted({search.business_name for search in searches})
    folds = np.array([names.index(search.business_name) % _FOLD_COUNT for search in searches])
    groups = []
    for fold in range(_FOLD_COUNT):
        weights = _fit_ranker([examples[index] for index in np.flatnonzero(folds != fold)])
        for index in np.flatnonzero(folds == fold):
            features, labels = examples[index]
            logits = compute_english_logits(weights, features)
            inputs = await compute_verification_features(searches[index].query, features.hits, logits, reranker)
            groups += [(inputs, labels)] if inputs is not None else []
    penalties = np.full(groups[0][0].shape[1], _PENALTY, np.float32)
    penalties[1 - VERIFIER_OUTPUT_SIZE :] = _HIDDEN_STATE_PENALTY
    return _fit_softmax(groups, penalties)


def _fit_ranker(examples: Sequence[tuple[EnglishFeatures, Sequence[bool]]]) -> Weights:
    """Return the weights of `compute_english_logits`."""
    generator = np.random.default_rng(0)
    constants = _fit_preprocessing([features for features, _ in examples])
    inputs, is_row = _pad_groups(
        [(f.values - constants["feature_mean"]) / constants["feature_scale"] for f, _ in examples]
    )
    statements, _ = _pad_groups([project_vectors(constants, features.statement_vectors) for features, _ in examples])
    questions = np.stack([project_vectors(constants, features.question_vector) for features, _ in examples])
    targets, _ = _pad_groups([np.array(labels) for _, labels in examples])
    weights = {
        "linear": np.zeros(inputs.shape[2], np.float32),
        "hidden": generator.normal(0, 0.1, (inputs.shape[2], _HIDDEN_SIZE)).astype(np.float32),
        "hidden_bias": np.zeros(_HIDDEN_SIZE, np.float32),
        "output": generator.normal(0, 0.1, _HIDDEN_SIZE).astype(np.float32),
        "bias": np.full(1, -5, np.float32),
    }
    bilinear, optimizer = np.zeros((_COMPONENT_COUNT, _COMPONENT_COUNT), np.float32), Adam(weights, _WEIGHT_DECAY)
    for epoch in range(_EPOCHS):
        schedule = 1 - epoch / _EPOCHS
        for batch in np.array_split(generator.permutation(len(examples)), len(examples) // _BATCH_SIZE):
            values, is_kept = inputs[batch], generator.random(questions[batch].shape) > _QUESTION_DROPOUT
            question = questions[batch] * is_kept / (1 - _QUESTION_DROPOUT)
            hidden = np.tanh(values @ weights["hidden"] + weights["hidden_bias"])
            logits = values @ weights["linear"] + hidden @ weights["output"] + weights["bias"]
            logits += np.vecdot(statements[batch], (question @ bilinear)[:, None])
            errors = _compute_logit_gradients(logits, targets[batch], is_row[batch]) / len(batch)
            hidden_errors = errors[..., None] * weights["output"] * (1 - hidden**2)
            gradients = {
                "linear": np.tensordot(errors, values, 2),
                "hidden": np.tensordot(values, hidden_errors, ((0, 1), (0, 1))),
                "hidden_bias": hidden_errors.sum(axis=(0, 1)),
                "output": np.tensordot(errors, hidden, 2),
                "bias": errors.sum()[None],
            }
            optimizer.apply_gradients(gradients, _NETWORK_LEARNING_RATE * schedule)
            # Adam would give a rare direction the same step as a common one, and overfit.
            gradient = question.T @ (errors[..., None] * statements[batch]).sum(axis=1)
            bilinear -= _BILINEAR_LEARNING_RATE * schedule * (gradient + _BILINEAR_WEIGHT_DECAY * bilinear)
    return constants | weights | {"bilinear": bilinear}


def _fit_preprocessing(examples: Sequence[EnglishFeatures]) -> Weights:
    """Return the standardization of the scalar features, and the principal components of the embeddings."""
    values = np.concatenate([features.values for features in examples])
    vectors = np.concatenate([[features.question_vector, features.statement_vectors[0]] for features in examples])
    _, eigenvectors = np.linalg.eigh(np.cov(vectors.T))
    return {
        "feature_mean": values.mean(axis=0),
        "feature_scale": values.std(axis=0) + 1e-2,
        "vector_mean": vectors.mean(axis=0),
        "projection": np.ascontiguousarray(eigenvectors[:, -_COMPONENT_COUNT:], np.float32),
    }


def _fit_softmax(
    groups: Sequence[tuple[np.ndarray, Sequence[bool]]], penalties: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients and the bias of a linear model that selects a right row of each group, if there is one.

    A group is a matrix of features, and whether each row is right.
    """
    rows = np.concatenate([features for features, _ in groups])
    # A verifier's output is zero in the rows that were not verified, and those must not set its scale.
    mean, scale = rows.mean(axis=0), np.ma.masked_equal(rows, 0).std(axis=0).filled(0)
    scale = np.maximum(scale, rows.std(axis=0)) + 1e-2
    inputs, is_row = _pad_groups([(features - mean) / scale for features, _ in groups])
    targets, _ = _pad_groups([np.array(labels) for _, labels in groups])
    weights = {"coefficients": np.zeros(rows.shape[1], np.float32), "bias": np.zeros(1, np.float32)}
    optimizer = Adam(weights, weight_decay=0)
    for step in range(_STEPS):
        errors = _compute_logit_gradients(inputs @ weights["coefficients"] + weights["bias"], targets, is_row)
        gradient = np.tensordot(errors, inputs, 2) + penalties * weights["coefficients"]
        gradients = {"coefficients": gradient, "bias": errors.sum()[None]}
        optimizer.apply_gradients(gradients, _LEARNING_RATE * (1 - step / _STEPS))
    coefficients = weights["coefficients"] / scale
    return coefficients, weights["bias"] - coefficients @ mean


def _compute_logit_gradients(logits: np.ndarray, targets: np.ndarray, is_row: np.ndarray) -> np.ndarray:
    """Return the gradient of the loss for selecting any target of a group, or else "no answer", whose logit is 0."""
    logits = np.column_stack([np.where(is_row, logits, -np.inf), np.zeros(len(logits))]).astype(np.float32)
    targets = np.column_stack([targets, ~targets.any(axis=1)])
    return (compute_softmax(logits) - compute_softmax(np.where(targets, logits, -np.inf)))[:, :-1]


def _pad_groups(groups: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return `groups` stacked with zero padding, and whether each row is not padding."""
    lengths = np.array([len(group) for group in groups])
    is_row = np.arange(lengths.max()) < lengths[:, None]
    padded = np.zeros((*is_row.shape, *groups[0].shape[1:]), groups[0].dtype)
    padded[is_row] = np.concatenate(groups)
    return padded, is_row
