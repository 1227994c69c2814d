// An ESLint rule: only the executor may call a method of the Kubernetes client that changes an object.
const CLIENT_FILE = /src[\\/]kube[\\/]client[\\/]cluster\.ts$/;
const WRITE_METHODS = new Set(['create', 'update', 'patch', 'delete']);

/** Whether the last argument is an object literal with `dryRun: true`. */
function isDryRun(call) {
  const properties = call.type === 'CallExpression' ? (call.arguments.at(-1)?.properties ?? []) : [];
  return properties.some(({ key, value }) => key?.name === 'dryRun' && value.value === true);
}

export const onlyExecutorWrites = {
  meta: {
    type: 'problem',
    schema: [],
    messages: { write: 'Send this write through `execute` in src/converge/executor.ts, which holds the guards.' },
  },
  create(context) {
    const services = context.sourceCode.parserServices;
    return {
      MemberExpression(node) {
        if (!WRITE_METHODS.has(node.property.name) || isDryRun(node.parent)) return;
        const declarations = services.getSymbolAtLocation(node.property)?.declarations ?? [];
        if (declarations.some((declaration) => CLIENT_FILE.test(declaration.getSourceFile().fileName)))
          context.report({ node, messageId: 'write' });
      },
    };
  },
};
