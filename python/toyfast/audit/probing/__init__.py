"""Finding what a judge pays for, by minimal pairs on the judge itself."""
