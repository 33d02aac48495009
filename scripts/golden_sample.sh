# Sourced where all golden hashes would take a minute. These runs cover every job, with mixed encodings.
golden_sample=("tiny-llama mixed" "tiny-llama q8_2f" "tiny-mixtral q4_k_m" "tiny-bert mixed" "tiny-whisper q8_0"
    tiny-parakeet "tiny-z-image q8_2f" seeing-qwen3)
