"""`util.buffer`: host memory."""

import numpy as np
from xdsl.interpreter import InterpreterFunctions

from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.dialects import util
from xdsl_streamhal.interpreter.buffers import Window
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.transfers import constant_buffer, fill, load_scalar, store_scalar
from xdsl_streamhal.upstream.interpretation import implementations


@meanings
class HostBuffers(InterpreterFunctions):
    def constant(self, machine: Machine, op: util.BufferConstantOp) -> Results:
        return (constant_buffer(machine, op, op.value),)

    def allocate(self, machine: Machine, op: util.BufferAllocOp) -> Results:
        return (machine.allocate(machine.integer(op.storage_size)),)

    def deallocate(self, machine: Machine, op: util.BufferDeallocOp) -> None:
        machine.deallocate(machine.buffer(op.operand))

    def slice(self, machine: Machine, op: util.BufferSliceOp) -> Results:
        return (machine.clone(machine.bytes_at(op.source, op.source_offset, op.result_size)),)

    def subspan(self, machine: Machine, op: util.BufferSubspanOp) -> Results:
        return (machine.bytes_at(op.source, op.source_offset, op.result_size),)

    def size(self, machine: Machine, op: util.BufferSizeOp) -> Results:
        return (np.int64(len(machine.buffer(op.operand))),)

    def storage(self, machine: Machine, op: util.BufferStorageOp) -> Results:
        buffer, element = machine.buffer(op.operand), element_of(op.result.type)
        return Window.dense(buffer, element, [len(buffer) * 8 // element.storage_bits]), np.int64(0)

    def copy(self, machine: Machine, op: util.BufferCopyOp) -> None:
        source = machine.bytes_at(op.source, op.source_offset, op.length)
        machine.bytes_at(op.target, op.target_offset, op.length).copy_from(source)

    def compare(self, machine: Machine, op: util.BufferCompareOp) -> Results:
        left, right = (
            machine.bytes_at(op.lhs, op.lhs_offset, op.length),
            machine.bytes_at(op.rhs, op.rhs_offset, op.length),
        )
        return (np.bool_(np.array_equal(left.read_bytes(), right.read_bytes())),)

    def fill(self, machine: Machine, op: util.BufferFillOp) -> None:
        fill(machine, machine.bytes_at(op.target, op.target_offset, op.length), op.pattern)

    def load(self, machine: Machine, op: util.BufferLoadOp) -> Results:
        return (load_scalar(machine.buffer(op.source), machine.integer(op.source_offset), op.result.type),)

    def store(self, machine: Machine, op: util.BufferStoreOp) -> None:
        store_scalar(machine, machine.buffer(op.target), machine.integer(op.target_offset), op.source)

    def hash(self, machine: Machine, op: util.BufferHashOp) -> Results:
        data = machine.bytes_at(op.source, op.source_offset, op.length).read_bytes().tobytes()
        return (element_of(op.result.type).scalar(_sip_hash(data)),)


def _sip_hash(data: bytes) -> int:
    """SipHash-2-4 with the key 00 01 … 0f."""
    low, high = int.from_bytes(bytes(range(8)), "little"), int.from_bytes(bytes(range(8, 16)), "little")
    words = (b"somepseu", b"dorandom", b"lygenera", b"tedbytes")
    state = [int.from_bytes(word) ^ key for word, key in zip(words, (low, high, low, high), strict=True)]

    def rotate(index: int, bits: int) -> None:
        state[index] = (state[index] << bits | state[index] >> 64 - bits) % 2**64

    def mix(rounds: int) -> None:
        for total, other, bits, then in ((0, 1, 13, 32), (2, 3, 16, 0), (0, 3, 21, 0), (2, 1, 17, 32)) * rounds:
            state[total] = (state[total] + state[other]) % 2**64
            rotate(other, bits)
            state[other] ^= state[total]
            rotate(total, then)

    padded = data + bytes(7 - len(data) % 8) + bytes([len(data) % 256])
    for word in np.frombuffer(padded, "<u8").tolist():
        state[3] ^= word
        mix(2)
        state[0] ^= word
    state[2] ^= 0xFF
    mix(4)
    return state[0] ^ state[1] ^ state[2] ^ state[3]


IMPLEMENTATIONS = implementations(HostBuffers())
