"""Hand-written kernels. One source serves OpenCL and CUDA, through a few macros."""

import ctypes
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nvrtc
import tensmith as ts
from support import missing

DIALECT = """
#ifdef __CUDACC__
#define KERNEL extern "C" __global__ void
#define GLOBAL
#define ITEM (blockIdx.x * blockDim.x + threadIdx.x)
#define ROW (blockIdx.y * blockDim.y + threadIdx.y)
#define LANE threadIdx.x
#define LANES blockDim.x
#define LOCAL_PARAMETER(name)
#define LOCAL_ARRAY(name) extern __shared__ int name[]
#define BARRIER __syncthreads()
#else
#define KERNEL kernel void
#define GLOBAL global
#define ITEM get_global_id(0)
#define ROW get_global_id(1)
#define LANE get_local_id(0)
#define LANES get_local_size(0)
#define LOCAL_PARAMETER(name) , local int *name
#define LOCAL_ARRAY(name)
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#endif
"""

KERNELS = """typedef float real;
typedef struct { int count; float scale; } Settings;
KERNEL axpy(GLOBAL const real *x, GLOBAL float *y, real a) { y[ITEM] += a * x[ITEM] + OFFSET; }
KERNEL values(GLOBAL float *out, unsigned char small, long large, float3 v, int2 w, Settings s, GLOBAL int *absent) {
    out[0] = small; out[1] = large >> 32; out[2] = v.x + v.y * v.z; out[3] = w.x - w.y;
    out[4] = s.count * s.scale; out[5] = absent == 0;
}
KERNEL records(GLOBAL Settings *s, GLOBAL float2 *v) { s[ITEM].scale *= s[ITEM].count; v[ITEM].y += v[ITEM].x; }
KERNEL say(int number) { printf("kernel says %d\\n", number); }
KERNEL flip(GLOBAL int *x, int width LOCAL_PARAMETER(tile)) {
    LOCAL_ARRAY(tile);
    tile[LANE] = x[ROW * width + ITEM];
    BARRIER;
    x[ROW * width + ITEM] = tile[LANES - 1 - LANE];
}
"""


@pytest.fixture(scope="module")
def program(kernel_device):
    return ts.Program({"dialect.h": DIALECT, "kernels": KERNELS}, device=kernel_device, defines={"OFFSET": "0.5f"})


def floats(program, *values):
    return ts.asarray(values, dtype=ts.float32, device=program.device)


def test_a_kernel_writes_its_argument_and_no_other_array(program):
    x, y = floats(program, 1, 2, 3), floats(program, 10, 20, 30)
    pending, copy = y + 1, ts.asarray(y, copy=True)
    for _ in range(2):
        program.axpy(x * 2, y, 3, global_size=3)
    assert [a.numpy().tolist() for a in (y, pending, copy)] == [[23, 45, 67], [11, 21, 31], [10, 20, 30]]
    assert (y - 3).numpy().tolist() == [20, 42, 64]


def test_one_array_may_be_two_arguments_and_launches_need_not_wait(program):
    x = floats(program, 0.5, 1.5)
    for _ in range(10):
        program.axpy(x, x, np.float32(1), global_size=(2,), wait=False)
    program.axpy(x, x, 1, global_size=0)
    assert x.numpy().tolist() == [1023.5, 2047.5]


def test_threads_that_write_the_same_arrays_lose_no_launch(program):
    x, y = floats(program, 0), floats(program, 0)

    def work(pair):
        for _ in range(50):
            program.axpy(*pair, 0, global_size=1)
            assert pair[1].shape == (1,)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [(x, y), (y, x)] * 2))
    assert (x.item(), y.item()) == (50, 50)


def test_a_numpy_array_is_copied_in_and_back(program):
    y = np.ones((2, 2), np.float32)
    program.axpy(np.float32([1, 2]), y[:, 0], ts.sum(floats(program, 1, 1)), global_size=2)
    assert y.tolist() == [[3.5, 1], [5.5, 1]]
    swapped = np.ones(2, ">f4")
    program.axpy(np.float32([1, 2]), swapped, 2.0, global_size=2)
    assert swapped.tolist() == [3.5, 5.5]


def test_numpy_records_serve_for_pointers_to_structs_and_vectors(program):
    settings = np.array([(2, 0.5), (3, 1.5)], [("count", "i4"), ("scale", "f4")])
    vectors = np.array([[(1, 2), (3, 4)]], [("x", "f4"), ("y", "f4")])
    program.records(settings[::-1], vectors, global_size=2)
    assert (settings.tolist(), vectors.tolist()) == ([(2, 1), (3, 4.5)], [[(1, 3), (3, 7)]])


def test_what_a_kernel_prints_is_shown(program, capfd):
    program.say(42, global_size=1)
    # In this process a driver prints through the C library, which holds text back from a file.
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == "kernel says 42\n"


def test_scalars_vectors_structs_and_null_pointers(program):
    out, settings = ts.zeros(6, device=program.device), np.array((3, 0.5), [("count", "i4"), ("scale", "f4")])
    program.values(out, np.int64(200), 5 << 32, (1, 2, 3.5), np.int32([9, 2]), settings, None, global_size=1)
    assert out.numpy().tolist() == [200, 5, 8, 7, 1.5, 1]


def test_local_memory_and_groups_are_sized_at_launch(program):
    values = np.arange(48, dtype=np.int32).reshape(3, 16)
    for group in (4, 16):
        x = ts.asarray(values, device=program.device)
        program.flip(x, 16, ts.local(4 * group), global_size=(16, 3), local_size=(group, 1))
        np.testing.assert_array_equal(x.numpy(), values.reshape(-1, group)[:, ::-1].reshape(3, 16))


def test_a_launch_that_does_not_fit_is_refused_and_changes_nothing(program):
    x, ints = floats(program, 1, 2), ts.zeros(2, dtype=ts.int32, device=program.device)
    axpy, flip, limit = program.axpy, program.flip, program.flip.max_group_size

    def wrong_values(*start):
        rest = (1, 1, (1, 2, 3), (1, 2), bytes(8), None)[len(start) :]
        program.values(x, *start, *rest, global_size=1)

    for error, words, call in [
        (TypeError, "takes 3 arguments, but was given 2", lambda: axpy(x, x, global_size=2)),
        (
            TypeError,
            "argument 1 of kernel axpy .* array of f32, .* array of i32",
            lambda: axpy(ints, x, 1, global_size=2),
        ),
        (TypeError, "argument 2 .* takes an array", lambda: axpy(x, 2.0, 1, global_size=2)),
        (TypeError, "argument 3 .* takes 1 f32 value, but was given an array", lambda: axpy(x, x, x, global_size=2)),
        (TypeError, "is a str", lambda: axpy(x, x, "1", global_size=2)),
        (TypeError, "takes u8, which cannot hold 256", lambda: wrong_values(256)),
        (TypeError, "takes i64, but was given 1.5", lambda: wrong_values(1, 1.5)),
        (TypeError, "takes 3 f32 values, but was given 2", lambda: wrong_values(1, 1, (1, 2))),
        (TypeError, "takes a value of 8 bytes", lambda: wrong_values(1, 1, (1, 2, 3), (1, 2), bytes(4))),
        (ValueError, "is on cpu", lambda: axpy(ts.zeros(2, device="cpu"), x, 1, global_size=2)),
        (ValueError, "being traced", lambda: ts.jit(lambda a: axpy(a, a, 1, global_size=2))(x)),
        (ValueError, "groups of 2 do not divide", lambda: axpy(x, x, 1, global_size=3, local_size=2)),
        (ValueError, "4 axes", lambda: axpy(x, x, 1, global_size=(1, 1, 1, 1))),
        (ValueError, "negative", lambda: axpy(x, x, 1, global_size=-1)),
        (ValueError, "at most", lambda: flip(ints, 1, ts.local(4), global_size=8 * limit, local_size=8 * limit)),
        (ts.LimitError, "local memory", lambda: flip(ints, 1, ts.local(flip.max_local_bytes + 1), global_size=1)),
        (AttributeError, "no kernel 'axpi'; it has .*axpy", lambda: program.axpi),
    ]:
        with pytest.raises(error, match=words) as caught:
            call()
        assert isinstance(caught.value, ts.Error)
    assert x.numpy().tolist() == [1, 2]


def test_a_build_error_shows_the_users_own_line(kernel_device, tmp_path):
    (folder := tmp_path / "my kernels").mkdir()
    (folder / "dialect.h").write_text(DIALECT)
    (path := folder / "mine.txt").write_text('#include "dialect.h"\n' + KERNELS.replace("a * x[ITEM]", "a * oops"))
    with pytest.raises(ts.CompileError, match=r"line 4 of mine.txt:\n(.*\n)*  4 \| KERNEL axpy.*oops.*\n +\| +\^"):
        ts.Program(["// first\n", path], device=kernel_device, defines={"OFFSET": 1})
    with pytest.raises(ts.UsageError, match="looks like a file's name"):
        ts.Program(str(path.with_suffix(".cl")), device=kernel_device)
    with pytest.raises(ts.UsageError, match="one whole line"):
        ts.Program(DIALECT, device=kernel_device, defines={"N": "1\n#error"})


def test_a_program_pickles(program):
    y = floats(program, 1)
    pickle.loads(pickle.dumps(program)).axpy(y, y, 1, global_size=1)
    assert y.numpy().tolist() == [2.5]


@pytest.mark.parametrize("name", ["cpu", "reference"])
def test_a_device_with_no_such_language_says_so(name):
    with pytest.raises(ts.DeviceError, match="does not run OpenCL C or CUDA C"):
        ts.Program(KERNELS, device=name)


def test_images_samplers_and_a_required_group(opencl):
    program = ts.Program(
        """kernel __attribute__((reqd_work_group_size(2, 1, 1)))
        void blend(read_only image2d_t from, sampler_t how, write_only image2d_t to) {
            int2 at = (int2)(get_global_id(0), get_global_id(1));
            write_imagef(to, at, read_imagef(from, how, convert_float2(at) + (float2)(1.0f, 0.5f)));
        }
        kernel void pick(read_only image3d_t from, global uint *out) {
            *out = read_imageui(from, (int4)(3, 2, 1, 0)).x;
        }""",
        device=opencl,
    )
    pixels = np.random.default_rng(1).integers(0, 256, (3, 5, 4), dtype=np.uint8)
    source, out = ts.asarray(pixels, device=opencl), ts.full((3, 5, 4), -1.0, device=opencl)
    program.blend(ts.image(source, normalized=True), ts.sampler(linear=True), out, global_size=(4, 3))
    np.testing.assert_allclose(out.numpy()[:, :4], (pixels[:, :4] / 255 + pixels[:, 1:] / 255) / 2, atol=1 / 255)
    assert (out.numpy()[:, 4] == -1).all()

    texel = ts.zeros(1, dtype=ts.uint32, device=opencl)
    program.pick(source, texel, global_size=1)
    assert int(texel[0]) == pixels[1, 2, 3]
    assert program.blend.required_group_size == (2, 1, 1)
    with pytest.raises(ts.InputError, match="requires groups of 2x1x1"):
        program.blend(out, ts.sampler(), out, global_size=(4, 3), local_size=(4, 1))
    with pytest.raises(ts.Error, match="1, 2 or 4 channels"):
        program.blend(out[..., :3], ts.sampler(), out, global_size=(4, 3))


def test_a_kernel_with_more_local_memory_than_the_device_is_refused(opencl):
    source = """kernel void large(global int *x) {
        local int all[1 << 26];
        all[x[0]] = 1;
        barrier(CLK_LOCAL_MEM_FENCE);
        x[0] = all[x[1]];
    }"""
    # A GPU's compiler refuses it. PoCL's does not, and would abort at the launch.
    with pytest.raises((ts.LimitError, ts.CompileError), match=r"local memory|shared data"):
        ts.Program(source, device=opencl).large(np.zeros(2, np.int32), global_size=1)


CUDA = """
template <class T> __global__ void scale(T *x, T by) { x[threadIdx.x] *= by; }
namespace deep {
__global__ void __launch_bounds__(128) total(const float4 *__restrict__ x, float *out, int count) {
    extern __shared__ float4 all[];
    for (int i = threadIdx.x; i < count; i += blockDim.x) all[i] = x[i];
    __syncthreads();
    if (threadIdx.x == 0) for (int i = 0; i < count; i++) *out += all[i].x + all[i].w;
}
}
"""


def test_the_cuda_sources_here_build_where_there_is_no_gpu(tmp_path):
    (path := tmp_path / "all.cu").write_text("#define OFFSET 0.5f" + DIALECT + KERNELS + CUDA)
    assert nvrtc.Nvrtc(nvrtc.find() or missing("NVRTC is not installed")).errors(path, "sm_90a") is None


@pytest.fixture(scope="module")
def cuda_program():
    if not any(found.id.startswith("cuda") for found in ts.devices()):
        pytest.skip("there is no CUDA device")
    return ts.Program(CUDA, device="cuda", instances=["scale<short>", "scale<float>"], options="--use_fast_math")


def test_cuda_templates_namespaces_and_large_shared_memory(cuda_program):
    x = ts.asarray([1, 2, 3], dtype=ts.int16, device="cuda")
    cuda_program.kernels["scale<short>"](x, -7, global_size=3)
    assert x.numpy().tolist() == [-7, -14, -21]

    # That is more than the 48 KiB which a kernel gets unasked.
    total, count, out = cuda_program.kernels["deep::total"], 4000, ts.zeros(1, device="cuda")
    total(ts.ones((count, 4), device="cuda"), out, count, ts.local(16 * count), global_size=128, local_size=128)
    assert (out.item(), total.max_group_size, total.parameters) == (8000, 128, ("const float4*", "float*", "int"))


def test_a_cuda_kernel_writes_a_torch_tensor_where_it_is(cuda_program):
    tensor = pytest.importorskip("torch").arange(4.0, device="cuda")
    cuda_program.kernels["scale<float>"](ts.from_dlpack(tensor), 0.5, global_size=4)
    assert tensor.tolist() == [0, 0.5, 1, 1.5]


CRASH = """
    import sys
    import pytest
    import tensmith as ts

    device = ts.open_device(sys.argv[1], isolate=True)
    kernels = "KERNEL poke(GLOBAL int *x, GLOBAL float *a, GLOBAL float *b, long at) { x[at] = 7; }"
    program = ts.Program(sys.argv[2] + kernels, device=device)
    kept = ts.asarray([1.0, 2.0], device=device)
    for wait in (True, False):
        x = ts.zeros(2, dtype=ts.int32, device=device)
        program.poke(x, None, None, 1, global_size=1)
        assert x.numpy().tolist() == [0, 7]
        given = [kept, ts.ones_like(kept)] if wait else [None, None]
        with pytest.raises(ts.DeviceError, match="kernel poke"):
            program.poke(x, *given, 1 << 44, global_size=1, wait=wait)
            assert not wait
            x.numpy()
        assert (ts.zeros_like(kept) - 5 + kept).numpy().tolist() == [-4, -3]
        assert not wait or given[1].tolist() == [1, 1]
        with pytest.raises(ts.DeviceError, match="was lost"):
            x.numpy()
"""


def test_a_kernel_that_crashes_is_an_error_and_the_next_operation_works(kernel_device, script):
    # OpenCL is isolated unasked.
    source = CRASH if "cuda" in kernel_device else CRASH.replace(", isolate=True", "")
    script(source, kernel_device, DIALECT)


def test_a_kernel_that_hangs_is_ended_by_ctrl_c(opencl, script):
    source = """
        import os, signal, threading
        import pytest
        import tensmith as ts

        device = "opencl"
        program = ts.Program("kernel void spin(volatile global int *x) { while (*x) {} }", device=device)
        program.spin(ts.zeros(1, dtype=ts.int32, device=device), global_size=1)
        x = ts.asarray([1], dtype=ts.int32, device=device)
        interrupt = threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT])
        interrupt.start()
        with pytest.raises(KeyboardInterrupt):
            program.spin(x, global_size=1)
        assert (ts.asarray([1.0, 2.0], device=device) - 5).numpy().tolist() == [-4, -3]
    """
    script(source)
