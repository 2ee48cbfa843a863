import js from '@eslint/js';

export default [
    js.configs.recommended,
    {
        rules: {
            'eqeqeq': 'error',
            'max-len': ['error', 100],
            'no-eval': 'error',
            'no-shadow': 'error',
            'no-undef': 'off', // tsc knows the browser's names
            'no-var': 'error',
            'prefer-const': 'error',
            'semi': 'error',
            'no-restricted-properties': [
                'error',
                ...['innerHTML', 'outerHTML', 'insertAdjacentHTML'].map((property) => (
                    {property, message: 'Names from a trace must stay text.'})),
            ],
        },
    },
];
