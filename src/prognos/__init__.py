"""Plan, develop, validate, update, pool and publish clinical prediction models.

The public names are listed in `__init__.pyi`. They load on first use, for a quick start.
"""

import lazy_loader

from prognos.data import from_r as _from_r

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

if _from_r.is_inside_r():
    _from_r.mend_conversions()
