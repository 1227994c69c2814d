// A folder may import only the folders after it.
const layers = [
  'library',
  'cli',
  'commands',
  'sandbox',
  'operator',
  'release',
  'runtime',
  'gateway',
  'mirror',
  'bundle',
  'converge',
  'compare',
  'kinds',
  'config',
  'pki',
  'queue',
  'kube',
  'yaml',
  'json',
];

export default {
  forbidden: [
    ...layers.slice(1).map((layer, index) => ({
      name: `${layer}-imports-point-down`,
      severity: 'error',
      from: { path: `^src/${layer}/` },
      to: { path: `^src/(${layers.slice(0, index + 1).join('|')})/` },
    })),
    { name: 'every-folder-is-a-layer', severity: 'error', from: {}, to: { path: `^src/(?!(${layers.join('|')})/)` } },
    {
      name: 'only-the-sandbox-command-imports-sandbox',
      severity: 'error',
      from: { pathNot: ['^src/sandbox/', '^src/(cli|commands)\\b.*/sandbox[./]'] },
      to: { path: '^src/sandbox/' },
    },
    { name: 'no-cycles', severity: 'error', from: {}, to: { circular: true } },
  ],
  options: {
    doNotFollow: { path: 'node_modules' },
    tsPreCompilationDeps: true,
    tsConfig: { fileName: 'tsconfig.source.json' },
  },
};
