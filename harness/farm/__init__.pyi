from .pool import Farm as Farm
from .pool import open_farm as open_farm
from .records import Measurement as Measurement
from .records import Reading as Reading
from .records import Setup as Setup
