"""Where OpenCL C and CUDA C++ differ."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Spellings:
    opening: str
    for_float64: str
    long: str  # an integer of 64 bits
    kernel: str  # of the size of a group
    function: str
    aligned: str  # of a number of bytes
    in_global: str
    in_shared: str
    declare_shared: str
    item: str
    group: str
    barrier: str
    exchange: str  # atomically, of 32 bits
    atomic_or: str
    high_product: str  # the upper half of that of two signed integers of 64 bits
    reinterpret: dict[tuple[str, str], str]  # by the names of the two types


SPELLINGS = {
    "opencl": Spellings(
        opening="#pragma OPENCL FP_CONTRACT OFF\n",
        for_float64="#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n",
        long="long",
        kernel="__kernel __attribute__((reqd_work_group_size({}, 1, 1))) void",
        function="",
        aligned="__attribute__((aligned({})))",
        in_global="__global ",
        in_shared="__local ",
        declare_shared="__local ",
        item="get_local_id(0)",
        group="get_group_id(0)",
        barrier="barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
        exchange="atomic_xchg",
        atomic_or="atomic_or",
        high_product="mul_hi",
        reinterpret={
            ("f32", "i32"): "as_int",
            ("i32", "f32"): "as_float",
            ("f64", "i64"): "as_long",
            ("i64", "f64"): "as_double",
        },
    ),
    "cuda": Spellings(
        opening="",
        for_float64="",
        long="long long",
        kernel='extern "C" __global__ void __launch_bounds__({})',
        function="static __device__ ",
        aligned="__align__({})",
        in_global="",
        in_shared="",
        declare_shared="__shared__ ",
        item="threadIdx.x",
        group="blockIdx.x",
        barrier="__syncthreads()",
        exchange="atomicExch",
        atomic_or="atomicOr",
        high_product="__mul64hi",
        reinterpret={
            ("f32", "i32"): "__float_as_int",
            ("i32", "f32"): "__int_as_float",
            ("f64", "i64"): "__double_as_longlong",
            ("i64", "f64"): "__longlong_as_double",
        },
    ),
}
