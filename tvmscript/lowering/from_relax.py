"""Running a Relax function on symbolic values, which leaves its graph of loop nests behind."""

from collections.abc import Mapping
from dataclasses import replace

from tvmscript import ir, loops
from tvmscript.arith import Analyzer
from tvmscript.diagnostics import ScriptError, Span
from tvmscript.loops import Nest
from tvmscript.lowering import rules
from tvmscript.lowering.errors import NOT_COMPILED, UNKNOWN_TYPE
from tvmscript.lowering.from_tir import call_steps
from tvmscript.lowering.graph import Graph, Guard, Parameter, Step, copy_of, writes
from tvmscript.lowering.matching import Matcher, Values, placeholder, require_bound
from tvmscript.relations import infer_call


def relax_graph(
    function: ir.Function, module: ir.IRModule, weights: Mapping[str, ir.TensorType]
) -> Graph:
    """The graph of a Relax function, whose parameters named in `weights` are known at load time."""
    return _Tracer(module).graph(function, weights)


def tir_functions(module: ir.IRModule) -> dict[str, ir.PrimFunc]:
    return {name: f for name, f in module.functions.items() if isinstance(f, ir.PrimFunc)}


class _Tracer:
    def __init__(self, module: ir.IRModule) -> None:
        self.module = module
        self.steps: list[Step] = []
        self.guards: list[Guard] = []
        self.weights: dict[ir.Buffer, str | ir.Constant] = {}
        self.closures: dict[ir.Function, Values] = {}
        self.active: set[ir.Function] = set()

    def graph(self, function: ir.Function, weights: Mapping[str, ir.TensorType]) -> Graph:
        values: Values = {}
        matcher = Matcher(values, function.span)
        for param in function.params:
            if param.name in weights:
                weight = placeholder(param.name, weights[param.name], param.span)
                assert isinstance(weight, ir.Buffer)
                self.weights[weight] = param.name
                matcher.parameter(param, weight)
        parameters = [
            Parameter(param.name, self._argument(param, values))
            for param in function.params
            if param.name not in weights
        ]
        self._bind_sizes([parameter.pattern for parameter in parameters], values, function.span)
        self.guards += matcher.guards()
        result = self._run(function, values)
        outputs: list[ir.Buffer] = []
        unclaimed = {buffer for step in self.steps for buffer in writes(step)}
        result = self._fresh(result, unclaimed, outputs, function.span)
        return Graph(
            function.name,
            tuple(parameters),
            self.weights,
            tuple(self.steps),
            tuple(outputs),
            result,
            tuple(self.guards),
        )

    def _argument(self, param: ir.Var | ir.PrimVar, values: Values) -> ir.Expr:
        if isinstance(param, ir.PrimVar):
            return values.setdefault(param, param)
        values[param] = placeholder(param.name, _resolve(param.ty, values), param.span)
        return values[param]

    def _bind_sizes(self, patterns: list[ir.Expr], values: Values, span: Span | None) -> None:
        """Let each size that a call reads off its arguments stand for itself."""
        sizes: list[ir.PrimExpr] = []
        while patterns:
            match patterns.pop():
                case ir.Buffer(shape=parts) | ir.ShapeExpr(parts):
                    sizes += parts
                case ir.Tuple(fields):
                    patterns += fields
                case ir.PrimExpr() as scalar:
                    sizes.append(scalar)
        whole = {size for size in sizes if isinstance(size, ir.PrimVar)}
        require_bound(sizes, whole, span)
        values.update({size: size for size in whole})

    def _fresh(
        self, value: ir.Expr, unclaimed: set[ir.Buffer], outputs: list[ir.Buffer], span: Span | None
    ) -> ir.Expr:
        """A result whose tensors share memory with nothing else."""
        if isinstance(value, ir.Tuple):
            return ir.Tuple(tuple(self._fresh(f, unclaimed, outputs, span) for f in value.fields))
        if isinstance(value, (ir.Function, ir.GlobalVar)):
            raise NOT_COMPILED.error("a compiled function cannot return a function", span)
        if isinstance(value, ir.Buffer):
            if value not in unclaimed:
                self.steps.append(copy := copy_of(value, span))
                value = copy.output
            unclaimed.discard(value)
            outputs.append(value)
        return value

    def _run(self, function: ir.Function, values: Values) -> ir.Expr:
        self.active.add(function)
        for block in function.body.blocks:
            for binding in block.bindings:
                try:
                    value = self._value(binding.value, values)
                except ScriptError as error:
                    raise error.at(binding.span) from None
                # An annotation may claim more than was inferred, just as `R.match_cast` does.
                cast = [binding.ty] if isinstance(binding, ir.MatchCast) else []
                for ty in dict.fromkeys((*cast, binding.var.ty)):
                    self._check(f"`{binding.var.name}`", ty, value, values, binding.span)
                values[binding.var] = value
        result = self._value(function.body.output, values)
        self._check(
            f"the result of `{function.name}`", function.ret_ty, result, values, function.span
        )
        self.active.remove(function)
        return result

    def _check(
        self, subject: str, ty: ir.Type, value: ir.Expr, values: Values, span: Span | None
    ) -> None:
        matcher = Matcher(values, span)
        matcher.match(subject, ty, value)
        self.guards += matcher.guards()

    def _value(self, expr: ir.Expr, values: Values) -> ir.Expr:
        match expr:
            case ir.Var():
                return values[expr]
            case ir.GlobalVar():
                return expr
            case ir.PrimExpr() | ir.ShapeExpr():
                return _resolve(expr, values)
            case ir.Constant():
                return self._constant(expr)
            case ir.Tuple(fields):
                return ir.Tuple(tuple(self._value(field, values) for field in fields))
            case ir.TupleGetItem(whole, index):
                fields = getattr(self._value(whole, values), "fields", ())
                if index >= len(fields):
                    raise UNKNOWN_TYPE.error(f"this value has no field {index}", expr.span)
                field: ir.Expr = fields[index]
                return field
            case ir.Function():
                closure = replace(expr)
                self.closures[closure] = values
                return closure
            case ir.Call():
                return self._call(expr, values)
        raise NOT_COMPILED.error("control flow in a Relax function cannot be compiled", expr.span)

    def _constant(self, constant: ir.Constant) -> ir.Buffer:
        buffer = ir.Buffer("constant", tuple(map(ir.scalar, constant.shape)), constant.dtype)
        if len(constant.data) == ir.dtypes.size_of(constant.dtype):
            value = ir.const(ir.dtypes.decode(constant.data, constant.dtype)[0], constant.dtype)
            self.steps.append(
                Nest(buffer, loops.fresh_axes(buffer.shape), value, span=constant.span)
            )
        else:
            self.weights[buffer] = constant
        return buffer

    def _call(self, call: ir.Call, values: Values) -> ir.Expr:
        args = tuple(self._value(arg, values) for arg in call.args)
        ty_args = _resolve(call.ty_args, values)
        if call.op == "relax.call_tir":
            return self._call_tir(args, ty_args[0], call.span)
        if isinstance(call.op, str):
            return self._call_operator(
                call.op, args, _resolve(call.attrs, values), ty_args, call.span
            )
        callee = self._value(call.op, values)
        function = self.module[callee.name] if isinstance(callee, ir.GlobalVar) else callee
        if not isinstance(function, ir.Function):
            problem = "only a Relax function can be called like this in compiled code"
            raise NOT_COMPILED.error(problem, call.span, help="call TIR with `R.call_tir`")
        if function in self.active:
            raise NOT_COMPILED.error("a recursive call cannot be compiled", call.span)
        inner = dict(self.closures.get(function, {}))
        self._pass(function, args, inner, call.span)
        return self._run(function, inner)

    def _pass(
        self,
        function: ir.Function | ir.PrimFunc,
        args: tuple[ir.Expr, ...],
        values: Values,
        span: Span | None,
    ) -> None:
        matcher = Matcher(values, span)
        for param, arg in zip(function.params, args, strict=True):
            matcher.parameter(param, arg)
        self.guards += matcher.guards()

    def _call_operator(
        self,
        name: str,
        args: tuple[ir.Expr, ...],
        attrs: ir.Attrs,
        ty_args: tuple[ir.Type, ...],
        span: Span | None,
    ) -> ir.Expr:
        inference = infer_call(name, args, attrs, ty_args, span=span, exact=True)
        self.guards += (Guard(each.test, each.message, span) for each in inference.conditions)
        if any(tensor.shape is None for tensor in ir.find(inference.ty, ir.TensorType)):
            raise UNKNOWN_TYPE.error(f"the shape of the result of `{name}` is not known", span)
        result, nests = rules.compute(name, args, attrs, inference.ty, span)
        self.steps += nests
        sizes: Values = {size: size for size in ir.find(inference.ty, ir.PrimVar)}
        self._check(f"what `{name}` computes", inference.ty, result, sizes, span)
        return result

    def _call_tir(self, args: tuple[ir.Expr, ...], out: ir.Type, span: Span | None) -> ir.Expr:
        callee, inputs = args
        function = self.module[callee.name] if isinstance(callee, ir.GlobalVar) else None
        if not isinstance(function, ir.PrimFunc) or not isinstance(inputs, ir.Tuple):
            raise NOT_COMPILED.error("`R.call_tir` must name a TIR function of the module", span)
        result = placeholder(function.name, out, span)
        outputs = ir.find(result, ir.Buffer)
        sizes: Values = {}
        self._pass(function, (*inputs.fields, *outputs), sizes, span)
        written = loops.written_params(function, tir_functions(self.module))
        self.steps += call_steps(function, sizes, written, tuple(outputs))
        return result


def _resolve(tree: rules.Tree, values: Values) -> rules.Tree:
    """A type or a scalar in the graph's terms, with sizes that became constant folded."""
    if not ir.find(tree, ir.PrimVar):
        return tree
    analyzer = Analyzer()

    def resolve(node: ir.Node) -> ir.Node | None:
        if isinstance(node, ir.Binary) and not ir.find(node, ir.PrimVar):
            return analyzer.simplify(node)
        return values.get(node)

    return ir.rewrite(tree, resolve)
