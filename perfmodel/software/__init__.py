"""The terms that describe software, the profiles that give them values, and the libraries that many chips share."""
