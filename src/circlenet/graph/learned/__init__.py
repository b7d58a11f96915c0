"""--score learned: retrieve candidates, compute their features, and rank with a linear model."""
