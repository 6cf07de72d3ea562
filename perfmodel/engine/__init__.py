"""Commands, what they cost on a chip, their schedule, and the prediction that sums it up."""
