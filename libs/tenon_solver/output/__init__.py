"""What a finished draft is written out as: claims, explanations and the lower bound."""
