"""Predicts the rewards of unscored responses, and each system's mean, from a table in which some responses are scored.

This code travels with a checkpoint. It is flat, and imports nothing from the rest of the package. It is built on the
paper "Amortized Off-Policy Evaluation for LLMs".

Terms:

    system              a model, prompt or checkpoint: a column of the table
    log, history        today's scored system, and earlier ones
    candidate           a system to be estimated; the paper's target
    cell                one system's response to one prompt
    reward, signal      a response's true score; a cheap one, such as a judge's
    duplicate           the same response to the same question, from another system
    novel               of a response: no duplicate of it is scored
    open                novel and unscored, so that its reward must be predicted
    ease                how far the other systems beat their own means on a prompt
    offset              what all of a system's responses gain or lose beyond their predictions

Start at modeling_pfn_ope.py. Data passes through the files in this order:

    processing_pfn_ope  columns -> table; texts (with answers and the encoder) -> likeness -> features
    modeling_pfn_ope    cells -> network: embedding (with keys) -> attention -> head (with offsets) -> output

paper.py has the paper's network, which a config can choose in place of ours. loss.py is for training, and
track_record.py calls the model with a system's rewards hidden. The encoder reads its files through shipped_encoder.py,
or sentence_model.py if it is not the default.
"""
