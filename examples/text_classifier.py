"""A text classifier in a scikit-learn pipeline, with a grid search. Only one import is ogive's."""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline

from ogive import LogisticRegression

TOPICS = {
    "billing": "invoice refund charged card payment price receipt overdue",
    "delivery": "parcel courier late tracking address damaged missing depot",
    "login": "password reset locked email code account browser expired",
}
FILLER = "please help my the order today again still not cannot thanks urgent why when is was"


def ticket(rng, topic):
    """Make up a support ticket: filler, a few words on its topic, and a few on any."""
    pools = [(FILLER, 10), (TOPICS[topic], 2), (" ".join(TOPICS.values()), 2)]
    words = np.concatenate([rng.choice(pool.split(), size) for pool, size in pools])
    return " ".join(rng.permutation(words))


rng = np.random.default_rng(0)
topics = rng.choice(list(TOPICS), 800)
tickets = [ticket(rng, topic) for topic in topics]
known, new, known_topics, new_topics = train_test_split(tickets, topics, random_state=0)

pipeline = Pipeline([("words", TfidfVectorizer()), ("model", LogisticRegression())])
grid = {
    "words__ngram_range": [(1, 1), (1, 2)],
    "model__C": [1, 10, 100],
    "model__l1_ratio": [0, 1],  # Ridge and lasso need no change of solver, or of max_iter.
}
search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3).fit(known, known_topics)

words, model = search.best_estimator_["words"], search.best_estimator_["model"]
print(f"Chose {search.best_params_}")
print(f"Accuracy on new tickets: {search.best_estimator_.score(new, new_topics):.3f}")
for topic, coef in zip(model.classes_, model.coef_, strict=True):
    print(f"{topic}: {', '.join(words.get_feature_names_out()[np.argsort(-coef)[:4]])}")
