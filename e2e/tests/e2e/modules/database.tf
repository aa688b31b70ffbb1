terraform {
  required_providers {
    random = { source = "providers.example.com/hashicorp/random" }
  }
}

# A folder that stands for the cloud. Its file `made` gets a line for each resource that is created.
variable "world" { type = string }
variable "size" { type = number }
variable "length" { default = 16 }

resource "random_password" "admin" {
  length = var.length
  # Helm's --set would split a password at these.
  override_special = ",[]"
  min_special      = 3
}

resource "terraform_data" "database" {
  input = var.size
  provisioner "local-exec" { command = "echo database >> ${var.world}/made" }
}

output "size" { value = terraform_data.database.output }
output "password" {
  value     = random_password.admin.result
  sensitive = true
}
