// Makes a fresh clone ready: installs the locked dependencies unless they are there, and builds.
import { execSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const packagesOf = (file) => (existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')).packages : {});
const installed = packagesOf('node_modules/.package-lock.json');
const complete = Object.entries(packagesOf('package-lock.json')).every(
  ([path, { version, optional }]) => path === '' || optional || installed[path]?.version === version,
);

// An `npm install --global` from git hands its settings down to this install.
const install = 'npm ci --include=dev --ignore-scripts --global=false --dry-run=false';
if (!complete) execSync(install, { stdio: 'inherit' });
await import('./build.js');
