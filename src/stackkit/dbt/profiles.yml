# In place of a project's own profile. Each task fills it from its connection, through the environment.
stackkit:
  target: prod
  outputs:
    prod:
      type: postgres
      host: "{{ env_var('STACKKIT_DBT_HOST') }}"
      port: "{{ env_var('STACKKIT_DBT_PORT') | as_number }}"
      user: "{{ env_var('STACKKIT_DBT_USER') }}"
      password: "{{ env_var('DBT_ENV_SECRET_PASSWORD') }}"  # dbt keeps a variable with this prefix out of its output.
      dbname: "{{ env_var('STACKKIT_DBT_DATABASE') }}"
      schema: "{{ env_var('STACKKIT_DBT_SCHEMA') }}"
      application_name: ""  # Leaves it to PGAPPNAME.
      threads: 4
