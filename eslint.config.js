import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import ts from 'typescript-eslint';
import { onlyExecutorWrites } from './hack/only-executor-writes.js';

/** These write objects that are vcsync's own, and that no source or manifest describes. */
const WRITERS_OF_OWN_OBJECTS = [
  'src/converge/record/store.ts', // The record.
  'src/converge/report/events.ts', // Events.
  'src/runtime/election/lease*.ts', // The tenant's Lease.
  'src/mirror/tenant/node-leases.ts', // The Leases of placeholder nodes.
  'src/gateway/webhook.ts', // The gateway's webhook configuration.
  'src/release/certificates.ts', // The chart's certificates.
  'src/release/service-account.ts', // The ServiceAccount and the binding that `connect` creates.
];

export default defineConfig(
  { ignores: ['dist'] },
  js.configs.recommended,
  {
    files: ['**/*.ts'],
    extends: [ts.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      eqeqeq: 'error',
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true, argsIgnorePattern: '^_' }],
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
    },
  },
  {
    files: ['src/**/*.ts'],
    rules: {
      complexity: ['error', { max: 20, variant: 'modified' }],
      'max-depth': ['error', 4],
      'max-lines-per-function': ['error', { max: 70, skipComments: true, skipBlankLines: true }],
      'no-console': 'error',
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
    },
  },
  {
    files: ['src/**/*.ts'],
    ignores: ['src/converge/executor.ts', ...WRITERS_OF_OWN_OBJECTS],
    plugins: { vcsync: { rules: { 'only-executor-writes': onlyExecutorWrites } } },
    rules: { 'vcsync/only-executor-writes': 'error' },
  },
  {
    // Tests read untyped answers from real servers, and need no annotations.
    files: ['test/**/*.ts'],
    rules: {
      '@typescript-eslint/no-explicit-any': 'off',
      '@typescript-eslint/no-non-null-assertion': 'off',
      '@typescript-eslint/no-unsafe-argument': 'off',
      '@typescript-eslint/no-unsafe-assignment': 'off',
      '@typescript-eslint/no-unsafe-call': 'off',
      '@typescript-eslint/no-unsafe-member-access': 'off',
      '@typescript-eslint/no-unsafe-return': 'off',
      '@typescript-eslint/restrict-template-expressions': 'off',
    },
  },
  {
    files: ['**/*.{js,cjs}'],
    languageOptions: { globals: { process: 'readonly', console: 'readonly', URL: 'readonly' } },
  },
);
