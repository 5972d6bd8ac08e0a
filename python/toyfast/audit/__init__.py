"""Did a checkpoint get better, or did it learn what the judge likes?"""

from toyfast.audit.two_pass_method import StyleParts, TwoPass, style_parts, two_pass

__all__ = ["StyleParts", "TwoPass", "style_parts", "two_pass"]
