from .facts import FACTS as FACTS
from .finder import new_finder as new_finder
from .opening import open_task as open_task
from .scoring import label_scores as label_scores
from .tiles import open_validation as open_validation
from .tiles import survey as survey
from .tiles import synthesise as synthesise
