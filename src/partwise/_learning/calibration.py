def calibrated(verifier, candidates, survey):
    return verifier
