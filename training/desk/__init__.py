"""Training of the desk's intent classifier and answer ranker: python -m training.desk"""
