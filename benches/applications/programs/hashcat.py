"""hashcat, from start to exit, recovering a password that this module hashed."""

import base64
import hashlib
import os

from external import find_in_output, run_command
from harness import Config, Trial, create_trial, ensure

MD5_MODE, PBKDF2_SHA256_MODE = 0, 10900


def prepare_recovery(config: Config, password: str, digest: str, *options: object) -> Trial:
    """`password` must be the last candidate, so that the run covers all the others."""
    device_number = config.device_index + 1
    output_path = config.get_path("recovered.txt")
    # hashcat writes its session files under XDG_DATA_HOME.
    os.environ["XDG_DATA_HOME"] = config.directory
    arguments = [
        "--backend-ignore-opencl" if config.uses_cuda else "--backend-ignore-cuda",
        "--backend-ignore-hip",
        f"--backend-devices={device_number}",
        "--opencl-device-types=1,2",
        "--potfile-disable",
        "--outfile-format=2",
        f"--outfile={output_path}",
    ]
    if not config.is_gpu:
        # Wider vectors take minutes to compile on PoCL.
        arguments.append("--backend-vector-width=1")

    def verify_output(output: str) -> None:
        config.verify_device(find_in_output(rf"Device #0*{device_number}: (.*?), \d+", output))
        recovered = output_path.read_text().strip()
        output_path.unlink()
        ensure(recovered == password, f"wrong result: {recovered!r}, expected {password!r}")

    return create_trial(lambda: run_command("hashcat", *arguments, digest, *options), verify_output)


def prepare_mask(config: Config) -> Trial:
    letter_count, digit_count = config.select_size(gpu=((6, 1), (8, 0)), cpu=((3, 1), (4, 2)))
    password = "z" * letter_count + "9" * digit_count
    digest = hashlib.md5(password.encode(), usedforsecurity=False).hexdigest()
    mask = "?l" * letter_count + "?d" * digit_count
    options = ["-O", "--markov-disable", "--attack-mode=3", f"--hash-type={MD5_MODE}", mask]
    return prepare_recovery(config, password, digest, *options)


def prepare_word_list(config: Config) -> Trial:
    word_count = config.select_size(gpu=(100_000, 5_000_000), cpu=(100, 1000))
    words = [f"word{index}" for index in range(word_count)]
    word_list = config.get_path("words.txt")
    word_list.write_text("\n".join(words) + "\n")
    salt, iteration_count = b"benchmark", 1000
    key = hashlib.pbkdf2_hmac("sha256", words[-1].encode(), salt, iteration_count)
    encoded_salt, encoded_key = (base64.b64encode(value).decode() for value in (salt, key))
    digest = f"sha256:{iteration_count}:{encoded_salt}:{encoded_key}"
    options = ["--attack-mode=0", f"--hash-type={PBKDF2_SHA256_MODE}", word_list]
    return prepare_recovery(config, words[-1], digest, *options)
