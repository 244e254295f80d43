from tests.support.routes import forced

__all__ = ["forced"]
