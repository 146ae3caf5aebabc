"""Stream ops built from Python are the ops that their text says."""

import pytest
from support.building import assert_builds, assert_same_module
from xdsl.builder import ImplicitBuilder
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseIntOrFPElementsAttr,
    IndexType,
    ModuleOp,
    SymbolRefAttr,
    TensorType,
    f32,
)
from xdsl.dialects.builtin import i32 as int32
from xdsl.ir import Block, Region

from xdsl_streamhal.dialects import hal, stream, util
from xdsl_streamhal.dialects.stream import (
    Access,
    Binding,
    EncodedTensor,
    Lifetime,
    NewResource,
    NewTensor,
    ResourceRange,
    SizedValue,
    Tied,
)
from xdsl_streamhal.dialects.stream.types import Collective

ANY = stream.ResourceType(Lifetime.UNKNOWN)
KERNEL = SymbolRefAttr("kernels", ["run"])
ROW = TensorType(f32, [DYNAMIC_INDEX])
PAIR = DenseIntOrFPElementsAttr.from_list(TensorType(f32, [2]), [1.0, 2.0])


def test_tensor_phase():
    def build(view, n, m, x, key, at):
        size = stream.TensorSizeOfOp(ROW, [n]).storage_size
        new = NewTensor(ROW, size, [n])
        outer = stream.TensorImportOp(view, new._replace(lifetime=Lifetime.EXTERNAL), consume=True).result
        splat = EncodedTensor(stream.TensorSplatOp(x, new).result, ROW, [n])
        empty = EncodedTensor(stream.TensorEmptyOp(new).result, ROW, [n])
        stream.TensorConstantOp(PAIR, PAIR.get_type())
        stream.TensorCloneOp(splat)
        stream.TensorEncodeOp(splat, NewTensor(ROW, m, [n]))
        stream.TensorSliceOp(splat, [m], [n], new)
        stream.TensorFillOp(x, empty, [m], [n])
        stream.TensorUpdateOp(splat, empty, [m])
        stream.TensorDispatchOp(KERNEL, [n], [m, splat, empty], [Tied(2), NewTensor(ROW, m, [m])])
        staged = EncodedTensor(stream.AsyncTransferOp(outer, Lifetime.STAGING).result, ROW, [n])
        stream.TensorStoreOp(stream.TensorLoadOp(staged, [m]).result, staged, [n])
        stream.TensorTraceOp("seen", [staged])
        stream.TensorParameterLoadOp(key, at, new)
        stream.TensorParameterWriteOp(splat, key, at, scope=key)
        stream.TensorExportOp(EncodedTensor(outer, ROW, [n]), view.type)

    row, staged = "tensor<?xf32>{%n} in !stream.resource<*>{%s}", "tensor<?xf32>{%n} in !stream.resource<staging>{%s}"
    assert_builds(
        build,
        "%view: !hal.buffer_view, %n: index, %m: index, %x: f32, %key: !util.buffer, %at: i64",
        f"""
        %s = stream.tensor.sizeof tensor<?xf32>{{%n}} : index
        %o = stream.tensor.import consume %view : !hal.buffer_view -> {row.replace("*", "external")}
        %a = stream.tensor.splat %x : f32 -> {row}
        %b = stream.tensor.empty : {row}
        %0 = stream.tensor.constant : tensor<2xf32> in !stream.resource<constant> = dense<[1.0, 2.0]> : tensor<2xf32>
        %1 = stream.tensor.clone %a : {row} -> {row}
        %2 = stream.tensor.encode %a : {row} -> tensor<?xf32>{{%n}} in !stream.resource<*>{{%m}}
        %3 = stream.tensor.slice %a[%m for %n] : {row} -> {row}
        %4 = stream.tensor.fill %x, %b[%m for %n] : f32 -> {row.replace("in ", "in %b as ")}
        %5 = stream.tensor.update %a, %b[%m] : {row} -> {row.replace("in ", "in %b as ")}
        %6:2 = stream.tensor.dispatch @kernels::@run[%n](%m, %a, %b) : (index, {row}, {row})
            -> (tensor<?xf32>{{%n}} in %b{{%s}}, tensor<?xf32>{{%m}} in !stream.resource<*>{{%m}})
        %h = stream.async.transfer %o : !stream.resource<external>{{%s}} -> !stream.resource<staging>{{%s}}
        %7 = stream.tensor.load %h[%m] : {staged} -> f32
        %8 = stream.tensor.store %7, %h[%n] : f32 -> {staged.replace("in ", "in %h as ")}
        stream.tensor.trace "seen" = [%h : {staged}]
        %9 = stream.tensor.parameter.load %key[%at] : {row}
        %10 = stream.tensor.parameter.write %a -> %key::%key[%at] : {row}
        %11 = stream.tensor.export %o : {row.replace("*", "external")} -> !hal.buffer_view
        """,
    )


def test_async_phase():
    def build(given, n, m, o, e, k, x):
        a, b = stream.AsyncSplatOp(x, n).result, stream.AsyncAllocaOp(m).result
        stream.AsyncConstantOp(PAIR, k, Lifetime.CONSTANT)
        stream.AsyncCloneOp(SizedValue(given, k))
        part = stream.AsyncSliceOp(ResourceRange(a, o, e, k)).result
        stream.AsyncFillOp(x, ResourceRange(b, o, e, k))
        stream.AsyncUpdateOp(part, b, o, e)
        stream.AsyncCopyOp(ResourceRange(a, o, e, k), b, e, m)
        stream.AsyncCastOp(stream.AsyncBarrierOp(a).result, Lifetime.EXTERNAL)
        staged = stream.AsyncTransferOp(a, Lifetime.STAGING).result
        stream.AsyncStoreOp(stream.AsyncLoadOp(staged, o, int32).result, staged, e)
        ready = stream.TimepointBarrierOp(a).result_timepoint
        execute = stream.AsyncExecuteOp([a, b], [NewResource(k), Tied(1)], ready)
        with ImplicitBuilder(execute.body) as captured:
            concurrent = stream.AsyncConcurrentOp(captured, [NewResource(k), Tied(1)])
            with ImplicitBuilder(concurrent.body) as (first, second):
                operands = [x, ResourceRange(first, o, e, k), ResourceRange(second, o, m, m)]
                stream.YieldOp(*stream.AsyncDispatchOp(KERNEL, [n], operands, [NewResource(k), Tied(2)]).results)
            stream.YieldOp(*concurrent.results)
        stream.TimepointAwaitOp(execute.result_timepoint, execute.results_)

    assert_builds(
        build,
        "%given: !stream.resource<*>, %n: index, %m: index, %o: index, %e: index, %k: index, %x: i32",
        """
        %a = stream.async.splat %x : i32 -> R{%n}
        %b = stream.async.alloca : R{%m}
        %0 = stream.async.constant : !stream.resource<constant>{%k} = dense<[1.0, 2.0]> : tensor<2xf32>
        %1 = stream.async.clone %given : R{%k} -> R{%k}
        %2 = stream.async.slice %a[%o to %e] : R{%n} -> R{%k}
        %3 = stream.async.fill %x, %b[%o to %e for %k] : i32 -> %b as R{%m}
        %4 = stream.async.update %2, %b[%o to %e] : R{%k} -> %b as R{%m}
        %5 = stream.async.copy %a[%o to %e], %b[%e to %m], %k : R{%n} -> %b as R{%m}
        %6 = stream.async.barrier %a : R{%n}
        %7 = stream.async.cast %6 : R{%n} -> !stream.resource<external>{%n}
        %h = stream.async.transfer %a : R{%n} -> !stream.resource<staging>{%n}
        %8 = stream.async.load %h[%o] : !stream.resource<staging>{%n} -> i32
        %9 = stream.async.store %8, %h[%e] : i32 -> %h as !stream.resource<staging>{%n}
        %10, %t = stream.timepoint.barrier %a : R{%n} => !stream.timepoint
        %r:2, %done = stream.async.execute await(%t) => with(%a as %a1: R{%n}, %b as %b1: R{%m}) -> (R{%k}, %b{%m}) {
          %c:2 = stream.async.concurrent with(%a1 as %a2: R{%n}, %b1 as %b2: R{%m}) -> (R{%k}, %b1{%m}) {
            %d:2 = stream.async.dispatch @kernels::@run[%n](%x, %a2[%o to %e for %k], %b2[%o to %m for %m])
                : (i32, R{%n}, R{%m}) -> (R{%k}, %b2{%m})
            stream.yield %d#0, %d#1 : R{%k}, R{%m}
          }
          stream.yield %c#0, %c#1 : R{%k}, R{%m}
        } => !stream.timepoint
        %11:2 = stream.timepoint.await %done => %r#0, %r#1 : R{%k}, R{%m}
        """.replace("R{", "!stream.resource<*>{"),
    )


def test_command_phase():
    def build(n, m, o, k, x):
        a = stream.ResourceAllocOp(n, Lifetime.TRANSIENT, uninitialized=True).result
        pack = stream.ResourcePackOp([(0, 1, n), (1, 2, m)], o)
        b, ready = stream.ResourceAllocaOp(pack.total_length, Lifetime.TRANSIENT).results
        execute = stream.CmdExecuteOp([a, b], ready, once=True)
        with ImplicitBuilder(execute.body) as (first, second):
            with ImplicitBuilder(stream.CmdConcurrentOp().body):
                stream.CmdFillOp(x, first, o, k)
                stream.CmdDiscardOp(second, o, k)
                stream.YieldOp()
            stream.CmdCopyOp(first, o, second, m, k)
            stream.CmdFlushOp(first, o, k)
            stream.CmdInvalidateOp(first, o, k)
            bindings = [Binding(Access.READ, first, o, k), Binding(Access.READ | Access.WRITE, second, m, n)]
            stream.CmdDispatchOp(KERNEL, [n], [x], bindings)
            stream.YieldOp()
        stream.ResourceDeallocaOp(b, execute.result_timepoint)
        staged = stream.ResourceAllocOp(k, Lifetime.STAGING).result
        stream.ResourceStoreOp(stream.ResourceLoadOp(staged, o, f32).result, staged, m)
        stream.ResourceConstantsOp([PAIR], [stream.ResourceSizeOp(a).result])
        stream.ResourceRetainOp(a), stream.ResourceIsTerminalOp(a), stream.ResourceReleaseOp(a)

    assert_builds(
        build,
        "%n: index, %m: index, %o: index, %k: index, %x: i32",
        """
        %a = stream.resource.alloc uninitialized : R{%n}
        %s, %0:2 = stream.resource.pack offset(%o) slices({[0, 1] = %n, [1, 2] = %m}) : index
        %b, %t = stream.resource.alloca uninitialized : R{%s} => !stream.timepoint
        %done = stream.cmd.execute once await(%t) => with(%a as %a1: R{%n}, %b as %b1: R{%s}) {
          stream.cmd.concurrent {
            stream.cmd.fill %x, %a1[%o for %k] : i32 -> R{%n}
            stream.cmd.discard %b1[%o for %k] : R{%s}
          }
          stream.cmd.copy %a1[%o], %b1[%m], %k : R{%n} -> R{%s}
          stream.cmd.flush %a1[%o for %k] : R{%n}
          stream.cmd.invalidate %a1[%o for %k] : R{%n}
          stream.cmd.dispatch @kernels::@run[%n](%x : i32) {ro %a1[%o for %k] : R{%n}, rw %b1[%m for %n] : R{%s}}
        } => !stream.timepoint
        %1 = stream.resource.dealloca await(%done) => %b : R{%s} => !stream.timepoint
        %h = stream.resource.alloc : !stream.resource<staging>{%k}
        %2 = stream.resource.load %h[%o] : !stream.resource<staging>{%k} -> f32
        stream.resource.store %2, %h[%m] : f32 -> !stream.resource<staging>{%k}
        %3 = stream.resource.size %a : !stream.resource<transient>
        %4:2 = stream.resource.constants : !stream.resource<constant>{%3} = dense<[1.0, 2.0]> : tensor<2xf32>
            => !stream.timepoint
        stream.resource.retain %a : R{%n}
        %5 = stream.resource.is_terminal %a : R{%n}
        %6 = stream.resource.release %a : R{%n}
        """.replace("R{", "!stream.resource<transient>{"),
    )


def test_files_and_parameters():
    def build(n, o, e, k, key, at, t):
        a = stream.ResourceAllocOp(n, Lifetime.VARIABLE).result
        file = stream.FileConstantOp(SizedValue(key, e), o, k).result
        stream.FileReadOp(file, at, a, o, k, t)
        stream.FileWriteOp(a, o, file, at, k, t)
        stream.ResourceTryMapOp(key, o, k)
        stream.CmdParameterLoadOp([key], [at], [k], Lifetime.VARIABLE, t)
        stream.CmdParameterReadOp(key, at, a, o, k, t)
        stream.CmdParameterWriteOp(a, o, k, key, at, t)
        stream.CmdParameterGatherOp([key], [at], a, [o], [k], t)
        stream.CmdParameterScatterOp(a, [o], [k], [key], [at], t)
        stream.AsyncParameterLoadOp(key, at, k, Lifetime.VARIABLE, t)
        stream.AsyncParameterReadOp(key, at, ResourceRange(a, o, e, k), t)
        stream.AsyncParameterWriteOp(ResourceRange(a, o, e, k), key, at, t)
        stream.AsyncParameterGatherOp([key], [at], a, [o], [e], [k], t)
        stream.AsyncParameterScatterOp(a, [o], [e], [k], [key], [at], t)

    assert_builds(
        build,
        "%n: index, %o: index, %e: index, %k: index, %key: !util.buffer, %at: i64, %t: !stream.timepoint",
        """
        %a = stream.resource.alloc : R{%n}
        %f = stream.file.constant %key[%o for %k] : !util.buffer{%e} -> !stream.file
        %0 = stream.file.read await(%t) => %f[%at], %a[%o], %k : !stream.file -> R{%n} DONE
        %1 = stream.file.write await(%t) => %a[%o], %f[%at], %k : R{%n} -> !stream.file DONE
        %2:2 = stream.resource.try_map %key[%o] : !util.buffer -> i1, !stream.resource<constant>{%k}
        %3:2 = stream.cmd.parameter.load await(%t) => {%key[%at] : R{%k}} DONE
        %4 = stream.cmd.parameter.read await(%t) => %key[%at] -> %a[%o for %k] : R{%n} DONE
        %5 = stream.cmd.parameter.write await(%t) => %a[%o for %k] : R{%n} -> %key[%at] DONE
        %6 = stream.cmd.parameter.gather await(%t) => {%key[%at] -> %a[%o for %k] : R{%n}} DONE
        %7 = stream.cmd.parameter.scatter await(%t) => {%a[%o for %k] : R{%n} -> %key[%at]} DONE
        %8:2 = stream.async.parameter.load await(%t) %key[%at] : R{%k} DONE
        %9:2 = stream.async.parameter.read await(%t) %key[%at] -> %a[%o to %e for %k] : R{%n} DONE
        %10:2 = stream.async.parameter.write await(%t) %a[%o to %e for %k] -> %key[%at] : R{%n} DONE
        %11:2 = stream.async.parameter.gather await(%t) {%key[%at] -> %a[%o to %e for %k] : R{%n}} : R DONE
        %12:2 = stream.async.parameter.scatter await(%t) {%a[%o to %e for %k] : R{%n} -> %key[%at]} : R DONE
        """.replace(" R", " !stream.resource<variable>").replace("DONE", "=> !stream.timepoint"),
    )


def test_a_size_that_no_op_gives_is_asked_for():
    (argument,) = Block(arg_types=[ANY]).args
    with pytest.raises(ValueError, match="SizedValue"):
        stream.AsyncCloneOp(argument)


def test_calls_channels_and_fences():
    transient = stream.ResourceType(Lifetime.TRANSIENT)
    index, gather = IndexType(), stream.CollectiveAttr(Collective("all_gather", None, "f32"))
    main = util.FuncOp("main", ([index, index, hal.FenceType()], []), visibility="public")
    with ImplicitBuilder(main.body) as (n, o, fence):
        channel = stream.ChannelSplitOp(stream.ChannelCreateOp(group="all", count=n).result, n, o).result
        count = stream.ChannelCountOp(channel).result
        a = stream.AsyncAllocaOp(n, Lifetime.TRANSIENT).result
        whole = ResourceRange(a, o, n, n)
        stream.AsyncCallOp("update", [whole, o], [Tied(0)])
        stream.AsyncCollectiveOp(gather, count, channel, whole, ResourceRange(a, n, o, o))
        execute = stream.CmdExecuteOp([a], stream.TimepointImportOp([fence]).result_timepoint)
        with ImplicitBuilder(execute.body) as (inner,):
            read, written = Binding(Access.READ, inner, o, n), Binding(Access.WRITE, inner, n, o)
            stream.CmdCallOp("command", [written, o])
            stream.CmdCollectiveOp(gather, count, channel, [read, written])
            stream.YieldOp()
        stream.TimepointChainExternalOp(execute.result_timepoint, [fence])
        stream.TimepointExportOp(execute.result_timepoint, [fence.type])
        util.ReturnOp()
    update = stream.AsyncFuncOp("update", ([transient, index], [transient]), Region(), "private", tied_operands=[0])
    command = stream.CmdFuncOp("command", ([transient, index, index, index], []), Region(), "private")
    assert_same_module(
        ModuleOp([update, command, main]),
        """stream.async.func private @update(%r: RES, %i: index) -> %r
        stream.cmd.func private @command(%r[%o for %n]: RES, %i: index)
        util.func public @main(%n: index, %o: index, %f: !hal.fence) {
          %0 = stream.channel.create group("all") count(%n) : !stream.channel
          %c = stream.channel.split %0, %n, %o : !stream.channel -> !stream.channel
          %k = stream.channel.count %c : index
          %a = stream.async.alloca : RES{%n}
          %1 = stream.async.call @update(%a[%o to %n for %n], %o) : (RES{%n}, index) -> %a{%n}
          %2 = stream.async.collective<all_gather : f32>[%k] channel(%c) %a[%o to %n for %n], %a[%n to %o for %o]
              : RES{%n} -> %a as RES{%n}
          %t = stream.timepoint.import %f : (!hal.fence) => !stream.timepoint
          %d = stream.cmd.execute await(%t) => with(%a as %b: RES{%n}) {
            stream.cmd.call @command(wo %b[%n for %o], %o) : (RES{%n}, index) -> ()
            stream.cmd.collective<all_gather : f32>[%k] channel(%c) {
              ro %b[%o for %n] : RES{%n}, wo %b[%n for %o] : RES{%n}
            }
          } => !stream.timepoint
          stream.timepoint.chain_external %d => (%f : !hal.fence)
          %3 = stream.timepoint.export %d => (!hal.fence)
          util.return
        }""".replace("RES", "!stream.resource<transient>"),
    )
