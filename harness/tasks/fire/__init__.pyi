from .facts import FACTS as FACTS
from .finder import new_finder as new_finder
from .opening import open_task as open_task
from .scenes import open_validation as open_validation
from .scenes import survey as survey
from .scenes import synthesise as synthesise
from .scoring import label_scores as label_scores
