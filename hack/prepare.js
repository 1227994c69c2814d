// Makes dist/ whole for a package: the bundle, the library's types, and the licences of what is bundled.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import './setup.js';

// Imported only now, since an install from git may begin with no dependencies.
const { default: ts } = await import('typescript');

/** Declares a file and those that its types name. File by file, this takes a twentieth of the time of `tsc`. */
function declare(file, done = new Set()) {
  if (done.has(file)) return;
  done.add(file);
  const { outputText, diagnostics } = ts.transpileDeclaration(readFileSync(file, 'utf8'), {
    fileName: file,
    reportDiagnostics: true,
    compilerOptions: { target: ts.ScriptTarget.ES2023, strict: true },
  });
  if (diagnostics.length > 0) throw new Error(ts.formatDiagnostics(diagnostics, ts.createCompilerHost({})));
  const output = join('dist/types', relative('src', file)).replace(/\.ts$/, '.d.ts');
  mkdirSync(dirname(output), { recursive: true });
  writeFileSync(output, outputText);
  for (const { fileName } of ts.preProcessFile(outputText).importedFiles) {
    if (!fileName.startsWith('.')) throw new Error(`the types of ${file} need ${fileName}, which is not installed`);
    declare(join(dirname(file), fileName).replace(/\.js$/, '.ts'), done);
  }
}

/** esbuild heads the code of each file with its path. */
function bundledPackages() {
  const code = readdirSync('dist').flatMap((name) =>
    name.endsWith('.js') ? readFileSync(join('dist', name), 'utf8') : [],
  );
  const heads = code.join('\n').matchAll(/^\/\/ (\S*node_modules\/(?:@[^/]+\/)?[^/]+)\//gm);
  return [...new Set([...heads].map(([, folder]) => folder))].sort();
}

function eventFor(folder) {
  const { name, version, license } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice|copying)/i.test(file));
  return [
    `${name} ${version} (${license})`,
    ...files.map((file) => readFileSync(join(folder, file), 'utf8').trim()),
  ].join('\n\n');
}

declare('src/index.ts');
writeFileSync(
  'dist/THIRD-PARTY-LICENSES.txt',
  `${bundledPackages()
    .map(eventFor)
    .join(`\n\n${'-'.repeat(80)}\n\n`)}\n`,
);
